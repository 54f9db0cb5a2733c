"""A call's transcript as the messages of a request."""
