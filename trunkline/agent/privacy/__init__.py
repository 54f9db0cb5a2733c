"""What must not be kept of a call: secure entries and card numbers."""
