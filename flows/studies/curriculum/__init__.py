"""Arithmetic on a pixel screen: a five-stage test of persistent state."""
