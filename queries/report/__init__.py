"""One self-contained HTML page, drawn from the views."""
