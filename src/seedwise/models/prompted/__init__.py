"""Classification by prompting a language model, which is local or behind an endpoint."""
