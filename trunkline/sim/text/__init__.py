"""Calls in text: the real conversation, with no gateway and no speech model."""
