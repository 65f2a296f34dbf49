"""The rules that raise flags. They read a turn's steps, call no model, and never read the answer's words."""
