"""The worker process, its socket to gateways, and its HTTP API."""
