"""What a gateway and a worker must agree on: the messages between them, and the Redis keys."""
