"""Describes the HTTP API as an OpenAPI document, from the routes and the types they send."""
