"""Rows of tokens that someone else's code scored: checked, and stored with their own contexts."""
