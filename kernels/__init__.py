"""Compiled loops: keys, counting, lookup, row hashing and sparse updates."""
