"""Stages and users' text as plain words."""

from .stages import Stage


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that a terminal shows and never obeys them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def line(stage: Stage) -> str:
    """As in `train a: 40% after 0:01:05, epoch 1.2, online loss 3.10`."""
    minutes, seconds = divmod(int(stage.seconds), 60)
    clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if stage.ending:
        state = f"{stage.ending} after {clock}"
    elif stage.total:
        state = f"{100 * stage.done // stage.total}% after {clock}"
    else:
        state = f"running for {clock}"
    return f"{stage.label}: {state}, {stage.status}" if stage.status else f"{stage.label}: {state}"
