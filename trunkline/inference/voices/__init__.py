"""Text to speech: the `Voice` interface, and a file or folder for each kind of voice."""
