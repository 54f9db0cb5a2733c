"""Which gateway has each call: the rules, their atomic steps in Redis, and the heartbeat."""
