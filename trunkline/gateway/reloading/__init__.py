"""What a gateway loads from its config, and how it changes that while it runs."""
