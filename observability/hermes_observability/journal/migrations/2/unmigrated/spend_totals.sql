CREATE TEMP VIEW spend_totals AS SELECT * FROM temp.spend;
