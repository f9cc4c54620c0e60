"""Users' files as streams of text or tokens: a module a format."""
