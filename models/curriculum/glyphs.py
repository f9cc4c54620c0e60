"""The font: fifteen characters, each drawn in a slot of 16 x 16 pixels at one of nine shifts."""

from itertools import combinations, product

import numpy as np

CHARACTERS = " 0123456789+-*="
BLANK = 0
SLOT = 16
SHIFTS = tuple(product((-1, 0, 1), repeat=2))  # (down, right), in pixels

# One mark is 2 x 2 pixels.
_FONT = """
..... .###. ..#.. .###. ####. #..#. ##### ..##. ##### .###. .###. ..... ..... ..... .....
..... #...# .##.. #...# ....# #..#. #.... .#... ....# #...# #...# ..#.. ..... #...# .....
..... #..## #.#.. ....# ....# #..#. ####. #.... ...#. #...# #...# ..#.. ..... .#.#. #####
..... #.#.# ..#.. ...#. .###. ##### ....# ####. ..#.. .###. .#### ##### ##### ..#.. .....
..... ##..# ..#.. ..#.. ....# ...#. ....# #...# .#... #...# ....# ..#.. ..... .#.#. #####
..... #...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ...#. ..#.. ..... #...# .....
..... .###. ##### ##### ####. ...#. .###. .###. .#... .###. .##.. ..... ..... ..... .....
"""


def _draw_glyphs() -> np.ndarray:
    marks = np.array([[list(glyph) for glyph in line.split()] for line in _FONT.strip().splitlines()]) == "#"
    pixels = marks.transpose(1, 0, 2).repeat(2, axis=1).repeat(2, axis=2)
    # The margins keep a shifted glyph inside its slot and clear of the cursor.
    return np.pad(pixels, ((0, 0), (1, 1), (4, 2)))


def _draw_cursor() -> np.ndarray:
    bar = np.zeros((SLOT, SLOT), bool)
    bar[1:-1, 1] = True
    return bar


def _at_every_shift(pixels: np.ndarray) -> np.ndarray:
    return np.stack([np.roll(pixels, shift, axis=(-2, -1)) for shift in SHIFTS], axis=-3)


GLYPHS = _draw_glyphs()  # (character, y, x)
SHIFTED_GLYPHS = _at_every_shift(GLYPHS)  # (character, shift, y, x)
SHIFTED_CURSORS = _at_every_shift(_draw_cursor())  # (shift, y, x)


def glyph_distances() -> list[int]:
    """For each pair of characters, the number of pixels in which they differ."""
    return [int((first != second).sum()) for first, second in combinations(GLYPHS, 2)]


def encode(texts: list[str], width: int) -> np.ndarray:
    """Character ids, one row a text, padded with blanks."""
    ids = str.maketrans({character: index for index, character in enumerate(CHARACTERS)})
    padded = "".join(text.ljust(width) for text in texts).translate(ids)
    return np.frombuffer(bytearray(padded, "ascii"), np.uint8).reshape(len(texts), width)


def decode(ids: np.ndarray) -> str:
    return "".join(CHARACTERS[index] for index in ids)
