"""Language models that are asked each pair inside a prompt, here or behind an endpoint."""
