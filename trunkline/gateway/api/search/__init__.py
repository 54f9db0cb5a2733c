"""The routes that search, export and count calls."""
