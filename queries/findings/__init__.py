"""What the views say, in sentences. The terminal and the report give the same ones."""
