"""Answering machine detection: who answered a call that we placed, and when to speak."""
