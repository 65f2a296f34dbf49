-- The version of the system prompt and tools in a turn's first request. Imported and older turns have none.
CREATE TABLE prompt_versions (turn INTEGER PRIMARY KEY, version TEXT NOT NULL);

CREATE TRIGGER prompt_version_seen AFTER INSERT ON spans
WHEN new.kind = 'model' AND NOT EXISTS (SELECT 1 FROM prompt_versions WHERE turn = new.turn) BEGIN
  INSERT INTO prompt_versions SELECT new.turn, json_extract(new.attributes, '$."hermes.prompt.version"') AS version
    WHERE version IS NOT NULL;
END;
CREATE TRIGGER prompt_version_removed AFTER DELETE ON turns BEGIN DELETE FROM prompt_versions WHERE turn = old.id; END;
