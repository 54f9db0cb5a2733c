"""F5-TTS, which clones the voice of a recording. It runs in the worker, or on its Triton server."""
