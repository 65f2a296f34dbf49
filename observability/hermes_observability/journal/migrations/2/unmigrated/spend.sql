CREATE TEMP VIEW spend AS SELECT *, 0 AS listed_calls, 0.0 AS list_usd FROM main.spend;
CREATE TEMP VIEW spend_history AS SELECT * FROM temp.spend WHERE 0;
