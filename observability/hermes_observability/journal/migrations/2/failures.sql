-- Finds a turn's failed spans without reading its others.
CREATE INDEX failed_spans ON spans (turn) WHERE outcome IN ('error', 'timeout', 'incomplete');
