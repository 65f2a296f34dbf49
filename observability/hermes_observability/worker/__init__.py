"""The worker process: it records what the agent hands over, sends it, and looks after the journal."""
