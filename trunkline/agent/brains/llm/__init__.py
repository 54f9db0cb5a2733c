"""A brain on any OpenAI-compatible chat server."""
