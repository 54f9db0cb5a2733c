"""A conversation with one model that both listens and speaks."""
