"""The expectations that need more than an ear: a call's record, or an LLM."""
