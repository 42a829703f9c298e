"""Reading files, built-in sets and downloads."""
