"""One memory a file. The file's name is that of its section in a config."""
