"""Stored predictions as arrays, and what all table commands do with them."""
