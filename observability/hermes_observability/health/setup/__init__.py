"""`hermes trace setup`: proposes a destination, tries it and saves it."""
