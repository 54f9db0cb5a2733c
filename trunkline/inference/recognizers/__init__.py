"""Speech to text: the `Recognizer` interface, its models, and the checks on their words."""
