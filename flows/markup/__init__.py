"""Text and tables for a terminal, Markdown or LaTeX. Whatever a user named stays text."""
