"""What the kind of a masked secret means."""

#: The kind of a guess of low confidence. It is masked and listed like any secret, but is not counted or reported.
GUESS = "possible_secret"
