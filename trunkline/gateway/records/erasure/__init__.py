"""Remembers which calls have been erased, and removes what is left of them."""
