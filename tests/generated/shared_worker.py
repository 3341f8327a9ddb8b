"""One compile worker for all the runs of a binary.

A refusal ends a program and its worker, and starting another costs as much as several kernels. So libnomp
is given relay.py in Python's place, which passes each message on to a worker that stays.
"""

import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

START = "import os; os.dup2(0, 3); from nomp.runtime.worker import main; main()"


@contextmanager
def shared_worker(folder):
    """Yields the value for NOMP_PYTHON, and the descriptor that a run must inherit."""
    ours, theirs = socket.socketpair()
    with subprocess.Popen([sys.executable, "-P", "-c", START], stdin=theirs, process_group=0), ours:
        theirs.close()
        relay = [sys.executable, "-IS", str(Path(__file__).with_name("relay.py")), str(ours.fileno())]
        (folder / "relay").write_text(f"#!/bin/sh\nexec {shlex.join(relay)}\n")
        (folder / "relay").chmod(0o700)
        yield folder / "relay", ours.fileno()
        ours.shutdown(socket.SHUT_RDWR)
