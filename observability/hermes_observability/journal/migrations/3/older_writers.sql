-- An older version may still be running. It goes on recording and sending, but it does not know what must be kept or
-- what was purged, so it may neither remove nor import. `Journal.rewrite` holds a row here for its transaction.
CREATE TABLE rewriting (format INTEGER NOT NULL);

CREATE VIEW rewrite_check (turn) AS SELECT NULL WHERE 0;
CREATE TRIGGER rewrite_refused INSTEAD OF INSERT ON rewrite_check
WHEN NOT EXISTS (SELECT 1 FROM rewriting WHERE format >= 3) BEGIN
  SELECT RAISE(ABORT, 'A newer hermes-observability uses this journal, so this copy may not remove or import turns. Update it, and restart Hermes.');
END;

CREATE TRIGGER check_deleted_turn BEFORE DELETE ON turns BEGIN INSERT INTO rewrite_check VALUES (old.id); END;
CREATE TRIGGER check_imported_turn BEFORE INSERT ON imported BEGIN INSERT INTO rewrite_check VALUES (new.turn); END;
CREATE TRIGGER check_emptied_span BEFORE UPDATE OF content ON spans
WHEN old.end_ns IS NOT NULL AND old.content IS NOT NULL AND new.content IS NULL BEGIN
  INSERT INTO rewrite_check VALUES (old.turn);
END;
