"""Scenario files: reading them, and writing them from calls."""
