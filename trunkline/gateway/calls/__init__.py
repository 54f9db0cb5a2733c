"""One call's life, the switchboard that starts it, transfers and apologies."""
