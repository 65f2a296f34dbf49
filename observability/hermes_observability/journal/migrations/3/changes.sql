-- The tool calls that changed something, with how many changes of each kind. What they changed is in their content.
CREATE TABLE changes (
  turn INTEGER NOT NULL, span INTEGER NOT NULL, kind TEXT NOT NULL, count INTEGER NOT NULL,
  PRIMARY KEY (turn, span, kind)
) WITHOUT ROWID;

-- The turns with a call that does not say what it changed: an older version recorded it, or its process died.
CREATE TABLE unknown_changes (turn INTEGER PRIMARY KEY);
INSERT INTO unknown_changes SELECT id FROM turns WHERE tool_calls > 0;

-- The skills that each turn loaded. Older versions also name, on the turn, those that it only edited.
CREATE TABLE skill_use (turn INTEGER NOT NULL, skill TEXT NOT NULL, PRIMARY KEY (turn, skill)) WITHOUT ROWID;
INSERT OR IGNORE INTO skill_use
  SELECT turn, skill.value FROM turns CROSS JOIN spans AS root ON turn = turns.id AND span_id = root_id,
    json_each(iif(instr(attributes, '"hermes.skills"') AND json_valid(attributes), attributes, '{}'), '$."hermes.skills"') AS skill
  WHERE (SELECT ifnull(max(name = 'execute_tool skill_view' AND outcome = 'ok'), 1) FROM spans
    WHERE turn = root.turn AND kind = 'tool' AND instr(attributes, '"hermes.skill.name":' || json_quote(skill.value)));

CREATE VIEW finished_step (turn, span, kind, attributes) AS SELECT 0, 0, '', '' WHERE 0;
CREATE TRIGGER note_changes INSTEAD OF INSERT ON finished_step BEGIN
  INSERT INTO changes SELECT new.turn, new.span, value, count(*)
    FROM json_each(new.attributes, '$."hermes.change.kinds"') WHERE value != 'none' GROUP BY value
    ON CONFLICT DO NOTHING;
  INSERT INTO unknown_changes SELECT new.turn
    WHERE new.kind = 'tool' AND NOT instr(new.attributes, '"hermes.change.kinds":') ON CONFLICT DO NOTHING;
  INSERT INTO skill_use SELECT new.turn, value FROM json_each(new.attributes, '$."hermes.skills"')
    WHERE true ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER changed_at_once AFTER INSERT ON spans
WHEN new.end_ns IS NOT NULL AND new.kind IN ('tool', 'turn', 'subagent') BEGIN
  INSERT INTO finished_step VALUES (new.turn, new.id, new.kind, new.attributes);
END;
CREATE TRIGGER changed_later AFTER UPDATE OF end_ns ON spans
WHEN old.end_ns IS NULL AND new.end_ns IS NOT NULL AND new.kind IN ('tool', 'turn', 'subagent') BEGIN
  INSERT INTO finished_step VALUES (new.turn, new.id, new.kind, new.attributes);
END;

CREATE TRIGGER forget_changes AFTER DELETE ON turns BEGIN
  DELETE FROM changes WHERE turn = old.id;
  DELETE FROM unknown_changes WHERE turn = old.id;
  DELETE FROM skill_use WHERE turn = old.id;
END;
