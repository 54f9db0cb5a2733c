"""What decides an agent's replies: intents or an LLM."""
