"""Codecs, resampling, loss concealment, echo cancelling, and the two buffers."""
