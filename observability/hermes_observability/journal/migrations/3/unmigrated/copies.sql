CREATE TEMP TABLE copied_history AS SELECT * FROM spend_history WHERE 0;
