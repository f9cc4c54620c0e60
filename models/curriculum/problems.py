"""What is asked and what must be written: text to copy, or a sum, difference or product."""

import operator
from itertools import product
from random import Random
from typing import NamedTuple

from ...kernels.errors import GramgapError

MAX_DIGITS = 4
MAX_PROMPT = 2 * MAX_DIGITS + 2  # 9999*9999=
MAX_ANSWER = 2 * MAX_DIGITS  # without its closing blank
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}

# The rarest count that exists, a 4 x 4 product with no carry, comes up once in a few thousand draws.
_CARRY_ATTEMPTS = 100_000


class Combination(NamedTuple):
    left_digits: int
    right_digits: int
    operation: str


COMBINATIONS = tuple(
    Combination(left, right, operation)
    for operation, left, right in product(OPERATIONS, range(1, MAX_DIGITS + 1), range(1, MAX_DIGITS + 1))
)


class Copy(NamedTuple):
    prompt: str

    @property
    def answer(self) -> str:
        return self.prompt.strip()


class Calculation(NamedTuple):
    left: int
    right: int
    operation: str

    @property
    def prompt(self) -> str:
        return f"{self.left}{self.operation}{self.right}="

    @property
    def answer(self) -> str:
        return str(OPERATIONS[self.operation](self.left, self.right))

    @property
    def combination(self) -> Combination:
        return Combination(len(str(self.left)), len(str(self.right)), self.operation)

    @property
    def carries(self) -> int:
        return sum(self.column_carries)

    @property
    def column_carries(self) -> list[bool]:
        """From the units up, whether each column passes a carry or a borrow on, when worked on paper."""
        passed_on, carry = [], 0
        for total in self._column_totals():
            carry = (total + carry) // 10
            passed_on.append(carry != 0)
        return passed_on

    def _column_totals(self) -> list[int]:
        larger, smaller = (digits_of(number) for number in sorted((self.left, self.right), reverse=True))
        if self.operation != "*":
            return list(map(OPERATIONS[self.operation], larger, smaller))
        return [sum(larger[i] * smaller[k - i] for i in range(k + 1)) for k in range(MAX_ANSWER)]


Problem = Copy | Calculation


def digits_of(number: int) -> list[int]:
    """The units first."""
    return [number // 10**place % 10 for place in range(MAX_ANSWER)]


def _draw_number(rng: Random, digits: int) -> int:
    return rng.randrange(10 ** (digits - 1) if digits > 1 else 0, 10**digits)


def draw_calculation(rng: Random, combination: Combination, carries: int | None = None) -> Calculation:
    """Uniform over the combination's problems, or over those with exactly `carries` carries."""
    if combination not in COMBINATIONS:
        raise GramgapError(
            f"There are no problems of the form {tuple(combination)}. "
            f"Use 1 to {MAX_DIGITS} digits and one of {' '.join(OPERATIONS)}."
        )
    left_digits, right_digits, operation = combination
    for _ in range(_CARRY_ATTEMPTS):
        problem = Calculation(_draw_number(rng, left_digits), _draw_number(rng, right_digits), operation)
        if carries is None or problem.carries == carries:
            return problem
    raise GramgapError(
        f"Found no {left_digits}-digit {operation} {right_digits}-digit problem with {carries} carries. "
        "Ask for fewer carries, or for longer operands."
    )
