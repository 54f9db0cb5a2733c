"""Reads the text formats that users write, within limits."""
