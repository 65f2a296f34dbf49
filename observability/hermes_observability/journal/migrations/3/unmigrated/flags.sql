CREATE TEMP TABLE flags (turn INTEGER, flag TEXT);
CREATE TEMP VIEW unjudged AS
  SELECT id AS turn FROM main.turns WHERE end_ns IS NOT NULL AND (failures > 0 OR tool_calls >= 4);
