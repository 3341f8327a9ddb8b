"""A Python that has nomp imported, and forks a copy of itself for each command.

Importing nomp is about half the time of a small build or a first run. `stand_in.py` takes Python's place,
and hands its arguments, environment, folder and descriptors to a fresh copy. So no state passes from one
command to the next.
"""

import atexit
import functools
import gc
import importlib
import marshal
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = (
    *(f"nomp.cli.{name}" for name in ("cc", "cc_dependencies", "cc_translation", "explain", "lint", "main")),
    *(f"nomp.annotations.{name}" for name in ("language.bundling", "normal.form", "temporal.choice")),
    *(f"nomp.runtime.{name}" for name in ("rehearsals", "requests", "worker")),
    *("nomp.annotations.loopy.steps", "nomp.linking.step", "nomp.lint.checks", "loopy"),
)


@functools.cache
def python():
    """Returns a command that takes Python's `-P -c CODE ARGUMENTS`."""
    folder = Path(tempfile.mkdtemp(prefix="nomp-preloaded-"))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno()), folder],
            stdin=subprocess.PIPE,  # it ends when this process does
            pass_fds=[listener.fileno()],
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # a fork keeps no other thread
            start_new_session=True,
        )
    atexit.register(server.communicate, timeout=10)
    stand_in = [sys.executable, "-IS", str(Path(__file__).with_name("stand_in.py")), str(folder / "socket")]
    (folder / "python").write_text(f'#!/bin/sh\nexec {shlex.join(stand_in)} "$@"\n')
    (folder / "python").chmod(0o700)
    return folder / "python"


def preload():
    """The modules, and what every command would otherwise read from nomp's own files."""
    for name in MODULES:
        importlib.import_module(name)
    from nomp.annotations.language.lookup import SHIPPED
    from nomp.codegen import templating
    from nomp.grammar.domain.parser import parse_domain
    from nomp.grammar.parsers import parser_for
    from nomp.runtime import stamps

    stamps.own_sources()
    parser_for("directives/directive.lark")
    parser_for("pragma/pragma.lark", "expression")
    for path in SHIPPED.glob("*.nomp"):
        parse_domain(path.read_text(), str(path))
    templates = Path(templating.__file__).parent
    for path in templates.rglob("*.j2"):
        templating.macros(str(path.relative_to(templates)))


def leave_early(statuses):
    """The last exit handler. Freeing every module would copy most of the server's memory."""
    for status in statuses:
        if isinstance(status, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def next_command(listener, folder):
    """Returns only in a copy, with the connection to its stand-in."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the copies need no waiting for
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    shutil.rmtree(folder)
    os._exit(0)


def take_over(connection):
    """Become the stand-in's command, and leave a process behind to report its status. Returns its code."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 4)
    with connection.makefile("rb") as request:
        (_, _, code, *arguments), environment, folder = marshal.load(request)
    if command := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        status = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
        connection.sendall(str(status).encode())
        os._exit(0)
    connection.close()
    os.setsid()
    for number, descriptor in enumerate(descriptors):  # they ascend from 3, so none is overwritten unread
        os.dup2(descriptor, number)
    os.closerange(len(descriptors), os.sysconf("SC_OPEN_MAX"))
    os.chdir(folder)
    os.environ.clear()
    os.environb.update(environment)
    sys.argv, tempfile.tempdir = ["-c", *arguments], None
    return code


if __name__ == "__main__":
    atexit.register(leave_early, statuses := [])
    gc.disable()
    preload()
    gc.freeze()
    gc.enable()
    try:
        exec(take_over(next_command(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])), {})
    except SystemExit as ending:
        statuses.append(ending.code)
        raise
