"""Runs a script under the real torchrun, with every socket on loopback."""

import os
import subprocess
import sys

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
# torchrun's store would listen on every interface. It shares one that is already open on its port.
_TORCHRUN = """
import socket, sys
from torch.distributed import TCPStore, run
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
run.main(["--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
"""


def start(*arguments, ranks=None):
    """Without `ranks`, plain Python runs the script."""
    launcher = ["-c", _TORCHRUN, f"--nproc-per-node={ranks}"] if ranks else []
    return subprocess.Popen(
        [sys.executable, *launcher, *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def run(*arguments, ranks=None):
    """The output of a script that must succeed."""
    with start(*arguments, ranks=ranks) as process:
        try:
            output = process.communicate()[0]
        finally:
            process.terminate()  # after a time-out; torchrun passes it on to the ranks
    assert process.returncode == 0, output
    return output
