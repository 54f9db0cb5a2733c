"""What gateways share through Redis and ask of one another. No call waits long for any of it."""
