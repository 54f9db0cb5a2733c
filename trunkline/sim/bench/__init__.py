"""Loads a gateway with whole calls: `bench media`, and `bench calls`."""
