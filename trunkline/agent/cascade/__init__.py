"""A conversation made of a recogniser, a brain and a voice."""
