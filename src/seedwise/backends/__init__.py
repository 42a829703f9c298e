"""One backend for each kind of model: how its runs are prepared, fitted and scored."""
