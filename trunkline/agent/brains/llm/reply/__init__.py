"""What of a model's text is for the caller, and what is reasoning, markup or a tool call."""
