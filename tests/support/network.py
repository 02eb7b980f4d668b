"""Keeps cloud and cluster tests off every network but loopback."""

import contextlib
import ctypes
import fcntl
import socket
import struct
import sys

import pytest

from tests.support import require

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


@contextlib.contextmanager
def loopback_only():
    """Moves this thread, and the threads and processes that it starts, into a network namespace of its own."""
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as undo:
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "*")
        require(sys.platform == "linux", "Linux, for a network namespace")
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            libc = ctypes.CDLL(None, use_errno=True)
            outside = undo.enter_context(open("/proc/thread-self/ns/net"))
            require(libc.unshare(_CLONE_NEWNET) == 0, "a network namespace: run pytest under `unshare -rn`")
            undo.callback(libc.setns, outside.fileno(), _CLONE_NEWNET)
        with socket.socket() as probe, contextlib.suppress(PermissionError):  # in a container it is up already
            fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        yield


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
