"""A call's record, where it is stored, and the events that are read from it."""
