"""Pretrained transformers: our families on packed tokens, and any other through transformers."""
