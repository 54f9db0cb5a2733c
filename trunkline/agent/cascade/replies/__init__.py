"""Making a reply: the brain, its tools, and what is said when those are slow or fail."""
