"""The curriculum's built-in networks, one to a file."""
