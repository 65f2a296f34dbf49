CREATE TEMP VIEW IF NOT EXISTS unindexed (turn, changes) AS SELECT id, 0 FROM main.turns;
