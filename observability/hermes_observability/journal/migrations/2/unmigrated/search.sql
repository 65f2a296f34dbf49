CREATE TEMP VIEW unindexed (turn, changes) AS SELECT id, 0 FROM turns;
CREATE TEMP TABLE indexed_turns (turn INTEGER PRIMARY KEY, pairs BLOB, words BLOB);
