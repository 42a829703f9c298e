"""Neural networks that the training loop fits: transformers, DAM and ESIM."""
