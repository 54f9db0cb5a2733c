"""Finds, counts and exports calls. Only `index` knows of SQLite."""
