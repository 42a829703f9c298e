"""Train NLI models over many seeds and data sets, and learn which differences are real."""
