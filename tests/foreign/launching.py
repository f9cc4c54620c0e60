"""torchrun, on loopback alone."""

import os
import socket
import subprocess
import sys


def torchrun(ranks, script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    where = ["--master-addr", "127.0.0.1", "--master-port", str(port), "--nproc-per-node", str(ranks)]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *where, str(script), *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
