CREATE TEMP TABLE prompt_versions (turn, version);
