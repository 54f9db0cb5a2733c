"""What the clients of models in HTTP servers share."""
