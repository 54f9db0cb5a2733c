"""Finds speech and DTMF tones in audio."""
