"""Orpheus with its talker in vLLM, llama.cpp or TensorRT-LLM."""
