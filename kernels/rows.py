"""Which table rows a position reads, and the update of just the rows that were read."""

import numpy as np

from .compiled import kernel


@kernel()
def gather_contexts(
    tokens: np.ndarray, places: np.ndarray, reach: np.ndarray, n: int, start: int
) -> np.ndarray:
    """[places, n]: the tokens before each place, oldest first, with `start` beyond its reach."""
    contexts = np.full((len(places), n), start, np.int32)
    for i in range(len(places)):
        for back in range(1, min(n, reach[i]) + 1):
            contexts[i, n - back] = tokens[places[i] - back]
    return contexts


@kernel()
def mix_high_bits[Words: (np.uint64, np.ndarray)](x: Words) -> Words:
    """The SplitMix64 finaliser without its last step, which serves only the low bits."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@kernel()
def _mix(x: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    x = mix_high_bits(x)
    return x ^ (x >> np.uint64(31))


@kernel()
def hash_rows(contexts: np.ndarray, order: int, hashes: int, rows: int, seed: int) -> np.ndarray:
    """[contexts, hashes]: from the last `order` tokens. Hash h owns rows h * rows to (h + 1) * rows."""
    found = np.empty((len(contexts), hashes), np.int64)
    for h in range(hashes):
        salt = _mix(_mix(np.uint64(seed)) + np.uint64(h + 1))
        for i in range(len(contexts)):
            state = salt
            for column in range(contexts.shape[1] - order, contexts.shape[1]):
                state = _mix(state + np.uint64(contexts[i, column]))
            found[i, h] = h * rows + np.int64(((state >> np.uint64(32)) * np.uint64(rows)) >> np.uint64(32))
    return found


def adam_rows(
    weight: np.ndarray,
    moments: tuple[np.ndarray, np.ndarray],
    touched: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    step: int,
    rates: tuple[float, float, float, float, float],
) -> None:
    """Adam on `rows` alone, in place, first applying the decay that each row missed since it was `touched`.

    `rates` is (lr, beta1, beta2, eps, weight decay). With beta1 = 0 the first moment is never read.
    A second moment of one column is each row's mean square.
    """
    shift = len(rows).bit_length()
    _adam_sorted(
        weight,
        *moments,
        touched,
        np.sort(rows << shift | np.arange(len(rows))),
        shift,
        gradients,
        step,
        rates,
    )


@kernel(fastmath={"contract", "arcp"})
def _adam_sorted(
    weight: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    touched: np.ndarray,
    visits: np.ndarray,  # row << shift | index into gradients, sorted
    shift: int,
    gradients: np.ndarray,
    step: int,
    rates: tuple[float, float, float, float, float],
) -> None:
    lr, beta1, beta2, eps, decay = rates
    stride, unbias = np.float32(lr / (1 - beta1**step)), np.float32((1 - beta2**step) ** -0.5)
    width = weight.shape[1]
    total, scale = np.zeros(width, np.float32), np.empty(width, np.float32)
    for i in range(len(visits)):
        row, index = visits[i] >> shift, visits[i] & ((1 << shift) - 1)
        for j in range(width):
            total[j] += gradients[index, j]
        if i + 1 < len(visits) and visits[i + 1] >> shift == row:
            continue
        missed = step - touched[row]
        touched[row] = step
        keep = np.float32(beta2**missed)
        if second.shape[1] == width:
            for j in range(width):
                second[row, j] = keep * second[row, j] + np.float32(1 - beta2) * total[j] * total[j]
                scale[j] = np.sqrt(second[row, j]) * unbias + np.float32(eps)
        else:
            square = np.float32(0)
            for j in range(width):
                square += total[j] * total[j]
            second[row, 0] = keep * second[row, 0] + np.float32((1 - beta2) / width) * square
            scale[:] = np.sqrt(second[row, 0]) * unbias + np.float32(eps)
        if beta1 > 0:
            keep = np.float32(beta1**missed)
            for j in range(width):
                total[j] = first[row, j] = keep * first[row, j] + np.float32(1 - beta1) * total[j]
        keep = np.float32((1 - lr * decay) ** missed if decay else 1.0)
        for j in range(width):
            weight[row, j] = keep * weight[row, j] - stride * total[j] / scale[j]
            total[j] = 0
