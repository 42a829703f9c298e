"""Pretrained transformers: our own implementations on packed tokens, and a general fallback."""
