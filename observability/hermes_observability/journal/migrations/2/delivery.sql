-- Waiting spans that make their backend fail, and so are sent alone. `strikes` counts the failures that came right
-- after the backend had taken other spans.
CREATE TABLE suspects (
  outbox INTEGER NOT NULL, span INTEGER NOT NULL, since_ns INTEGER NOT NULL, strikes INTEGER NOT NULL DEFAULT 0,
  tries INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (outbox, span)
) WITHOUT ROWID;

-- In a copy of a journal: the spans that were waiting, which the journal in the folder `original` is to send.
CREATE TABLE inherited (
  outbox INTEGER NOT NULL, span INTEGER NOT NULL, with_content INTEGER NOT NULL, original TEXT NOT NULL,
  PRIMARY KEY (outbox, span)
) WITHOUT ROWID;
