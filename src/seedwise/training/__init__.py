"""Batches, optimisers, the loop, checkpoints and graph capture."""
