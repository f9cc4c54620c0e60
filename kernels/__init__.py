"""Compiled loops: keys, counting, lookup, matching, smoothing, row hashing and sparse updates."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _give_way() -> None:
    """Put the installed package called `kernels`, which transformers imports, in this one's place."""
    elsewhere = [entry for entry in sys.path if not Path(entry, "kernels", "compiled.py").exists()]
    spec = PathFinder.find_spec("kernels", elsewhere)
    if spec and spec.loader:
        sys.modules["kernels"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


# Ours is gramgap.kernels. Python finds it under the bare name only when it starts in a clone's root.
if __name__ == "kernels":
    _give_way()
