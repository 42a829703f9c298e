"""Reads any file or frame as a table of text, for both sets and prediction files."""
