"""From tables to charts, HTML and LaTeX."""
