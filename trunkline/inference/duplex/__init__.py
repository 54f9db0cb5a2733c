"""Clients of models that listen and speak at once, each in a server of its own."""
