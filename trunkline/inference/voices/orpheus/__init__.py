"""The Orpheus voice: a Llama that emits SNAC codes, and their decoder."""
