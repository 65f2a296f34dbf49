-- Each turn's flags. The score that raises one has its evidence.
CREATE TABLE flags (turn INTEGER NOT NULL, flag TEXT NOT NULL, PRIMARY KEY (turn, flag)) WITHOUT ROWID;
CREATE TRIGGER flag_raised AFTER INSERT ON spans
WHEN new.kind = 'score' AND instr(new.attributes, '"hermes.score.flag":') BEGIN
  INSERT INTO flags VALUES (new.turn, json_extract(new.attributes, '$."hermes.score.flag"')) ON CONFLICT DO NOTHING;
END;

-- The turns that ended without their flags being decided, and may have one: an older version recorded them, or their
-- process died. A loop takes four tool calls.
CREATE TABLE unjudged (turn INTEGER PRIMARY KEY);
INSERT INTO unjudged SELECT id FROM turns WHERE end_ns IS NOT NULL AND (failures > 0 OR tool_calls >= 4);
CREATE TRIGGER turn_unjudged AFTER UPDATE OF end_ns ON turns
WHEN new.end_ns IS NOT NULL AND (new.failures > 0 OR new.tool_calls >= 4) AND NOT EXISTS (
  SELECT 1 FROM spans WHERE turn = new.id AND span_id = new.root_id AND instr(attributes, '"hermes.total.flags":')
) BEGIN
  INSERT INTO unjudged VALUES (new.id) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER forget_flags AFTER DELETE ON turns BEGIN
  DELETE FROM flags WHERE turn = old.id;
  DELETE FROM unjudged WHERE turn = old.id;
END;
