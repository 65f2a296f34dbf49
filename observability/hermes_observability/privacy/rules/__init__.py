"""The masking rules, as data. Each has an example that it catches and one that it leaves, and the tests try both.

In an example, `§` stands for a secret. Patterns are compiled at first use, since most texts need few of them.
They are matched against text whose escaped line breaks and line numbers have been blanked, so a line may end in
spaces. Every repetition is bounded, or is not tried again from inside, which keeps the time linear.
"""
