"""`hermes trace watch`: reports changes in health and spending through Hermes's cron."""
