"""Train runs side by side on the GPUs of one machine, each in a process that sees only its own."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import IO, Any

from ...kernels.errors import GramgapError
from ..progress.relay import Mirror, relayed

VISIBLE = "CUDA_VISIBLE_DEVICES"


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return os.environ.get(VISIBLE, ",".join(map(str, range(count)))).split(",")[:count]


class Gpus:
    def __init__(self, gpus: Sequence[str]) -> None:
        import torch

        torch.cuda.empty_cache()  # of what planning took
        self.free: SimpleQueue[str] = SimpleQueue()
        self.running: set[subprocess.Popen[bytes]] = set()
        self.is_stopping = False
        for gpu in gpus:
            self.free.put(gpu)

    def do(self, work: Callable[[], Any]) -> Any:
        """On the first that is free. The process ends with this one, however that ends."""
        gpu = self.free.get()
        try:
            if self.is_stopping:
                raise KeyboardInterrupt
            return self._in_process(gpu, work)
        finally:
            self.free.put(gpu)

    def _in_process(self, gpu: str, work: Callable[[], Any]) -> Any:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {VISIBLE: gpu, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must reach it once, from us: twice would skip its checkpoint
        ) as process:
            assert process.stdin and process.stdout
            self.running.add(process)
            pickle.dump(work, process.stdin)
            process.stdin.flush()
            if self.is_stopping:
                process.stdin.close()
            answer = _follow(process.stdout)
            self.running.discard(process)
        if not answer:
            raise GramgapError(
                f"The process on GPU {gpu} ended with status {process.returncode}. Repeat the command."
            )
        result, error = answer
        if error:
            raise error
        return result

    def stop(self) -> None:
        """Each run saves a checkpoint and ends, and no other starts."""
        self.is_stopping = True
        for process in list(self.running):
            if process.stdin:
                process.stdin.close()


def _follow(pipe: IO[bytes]) -> tuple[Any, BaseException | None] | None:
    """Until the process gives its result and its error, or dies."""
    with suppress(EOFError), closing(Mirror()) as mirror:
        while isinstance(message := pickle.load(pipe), str):
            mirror.receive(message)
        return message


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # a user's module may print
    work = pickle.load(sys.stdin.buffer)

    def send(message: object) -> None:
        with suppress(BrokenPipeError):
            answers.write(pickle.dumps(message))

    def stop_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        with relayed(send):
            answer = work(), None
    except (Exception, KeyboardInterrupt) as error:
        is_ours = isinstance(error, GramgapError | OSError | KeyboardInterrupt)
        answer = None, error if is_ours else GramgapError(repr(error))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    send(answer)


if __name__ == "__main__":
    _serve()
