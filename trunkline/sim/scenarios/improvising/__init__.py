"""Callers that an LLM plays, and their calls as fixed scenarios."""
