"""The callers that take a scenario's steps, and judge the replies."""
