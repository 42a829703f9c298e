"""One module for each table command."""
