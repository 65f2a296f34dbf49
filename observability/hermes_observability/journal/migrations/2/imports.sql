
-- The turns that came from Hermes's own history. Retention counts their days from `at_ns`.
CREATE TABLE imported (turn INTEGER PRIMARY KEY, at_ns INTEGER NOT NULL);
CREATE TRIGGER forget_imported AFTER DELETE ON turns BEGIN DELETE FROM imported WHERE turn = old.id; END;

-- For each session, by a hash of its id: the stretch of time whose turns expired or were purged.
-- An import leaves it out, or it would bring back what was purged and count its cost again.
CREATE TABLE removed_turns (session INTEGER PRIMARY KEY, first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL);
