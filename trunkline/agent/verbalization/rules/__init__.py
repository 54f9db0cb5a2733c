"""What to look for in any language: dates, times, identifiers and quantities."""
