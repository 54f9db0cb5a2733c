"""Turn-taking, as state machines without I/O: who speaks when, and what counts as a turn."""
