"""Reads values out of callers' words. Nothing here does I/O."""
