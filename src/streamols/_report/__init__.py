"""Plain tables as text, HTML and plots."""
