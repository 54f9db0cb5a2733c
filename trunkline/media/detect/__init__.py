"""Finds speech, DTMF tones and beeps in audio."""
