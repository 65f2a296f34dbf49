CREATE TEMP TABLE changes (turn INTEGER, span INTEGER, kind TEXT, count INTEGER);
CREATE TEMP VIEW unknown_changes AS SELECT id AS turn FROM main.turns WHERE tool_calls > 0;
CREATE TEMP VIEW skill_use (turn, skill) AS
  SELECT turn, skill.value FROM main.turns CROSS JOIN spans AS root ON turn = turns.id AND span_id = root_id,
    json_each(iif(instr(attributes, '"hermes.skills"') AND json_valid(attributes), attributes, '{}'), '$."hermes.skills"') AS skill
  WHERE (SELECT ifnull(max(name = 'execute_tool skill_view' AND outcome = 'ok'), 1) FROM spans
    WHERE turn = root.turn AND kind = 'tool' AND instr(attributes, '"hermes.skill.name":' || json_quote(skill.value)));
