-- Finds a turn's latest score without reading its other spans.
CREATE INDEX scores ON spans (turn, id) WHERE kind = 'score';
