"""A Llama that emits codec tokens for many streams at once, a whole frame per pass."""
