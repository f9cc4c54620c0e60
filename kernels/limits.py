"""Limits that several folders share. Reading them loads no numba."""

MAX_ORDER = 9
MAX_VOCAB_SIZE = (1 << 31) - 1  # ids are stored as int32, and our models add a start token
