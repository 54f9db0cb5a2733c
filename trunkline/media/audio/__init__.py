"""Codecs, resampling, PLC, echo cancelling, and the two buffers."""
