"""What engines share whose model is in a server."""
