"""What is done when a call that we placed is answered, by a person or by a machine."""
