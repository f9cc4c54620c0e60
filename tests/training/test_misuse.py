"""Whose random numbers a check blames a model for."""

import random
from itertools import count

from support import small

from gramgap.models.checking.misuse import first_misuse
from gramgap.models.model import LanguageModel


def test_a_stray_draw_is_not_the_model_s_but_a_draw_in_every_pass_is():
    model, calls = LanguageModel(small(), 32), count()
    assert first_misuse(model, lambda: next(calls) == 2 and random.random()) is None
    assert "draws random numbers" in first_misuse(model, random.random)
