"""Ray looks for the machine's address and for cloud metadata, so it runs only where there is loopback alone.

python -m tests.cluster.network COMMAND...
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

_SET_FLAGS, _UP = 0x8914, 0x1
RAY = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}


def isolated(*command):
    """The arguments that run a command in a network of its own."""
    return ["unshare", "-rn" if os.geteuid() else "-n", sys.executable, __file__, *map(str, command)]


def why_not():
    """None if a command can be isolated here."""
    try:
        tried = subprocess.run(isolated("true"), capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return tried.stderr.strip() if tried.returncode else None


def _network():
    return str(Path("/proc/self/ns/net").readlink())


def is_isolated():
    return os.environ.get("CLIPFEED_ISOLATED") == _network()


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    os.environ["CLIPFEED_ISOLATED"] = _network()
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", GLOO_SOCKET_IFNAME="lo")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # so that it takes loopback as its address
    os.execvp(sys.argv[1], sys.argv[1:])
