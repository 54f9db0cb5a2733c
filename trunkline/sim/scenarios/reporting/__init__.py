"""What a run shows: in the terminal, and as files."""
