"""The control process's side of the media processes."""
