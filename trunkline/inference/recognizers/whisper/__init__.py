"""Whisper: on CTranslate2 for the CPU, and batched in torch for the GPU."""
