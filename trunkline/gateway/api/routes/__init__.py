"""The routes of the HTTP API, by subject. Each declares its answers and its refusals."""
