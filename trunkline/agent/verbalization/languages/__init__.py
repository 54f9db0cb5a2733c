"""Each language's words and grammar."""
