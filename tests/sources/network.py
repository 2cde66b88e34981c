"""A network namespace of our own with a veth pair in it, so that no frame reaches a real link."""

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.needs import missing, program

NEAR, FAR = "near", "far"
_NEW_NETWORK = 0x40000000
_BYPASS_QUEUE = 263, 20  # SOL_PACKET, PACKET_QDISC_BYPASS


@contextmanager
def own_network():
    """Moves this thread, and so the programs that it starts. The namespace ends with it."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as home:
        if libc.unshare(_NEW_NETWORK):
            missing(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            add_pair()
            yield
        finally:
            assert libc.setns(home.fileno(), _NEW_NETWORK) == 0


def link(*words):
    subprocess.run([program("ip"), "link", *words], check=True)


def add_pair():
    link("add", NEAR, "type", "veth", "peer", "name", FAR)
    for end in (NEAR, FAR):
        link("set", end, "addrgenmode", "none")  # no IPv6 chatter
        link("set", end, "up")


def send(frames):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as wire:
        wire.bind((FAR, 0))
        wire.setsockopt(*_BYPASS_QUEUE, 1)  # it starts some time after the link
        for frame in frames:
            wire.send(frame)
