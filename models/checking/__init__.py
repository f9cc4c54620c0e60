"""Tests of whether a model's losses can be believed: each changes what must not matter."""
