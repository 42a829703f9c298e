"""Language models that are prompted, on this machine or behind an endpoint."""
