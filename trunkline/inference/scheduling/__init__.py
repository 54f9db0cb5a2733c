"""Which stream or utterance is served next, and how many calls there is room for."""
