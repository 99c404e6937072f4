"""Runs slow work in a process of its own, at low priority, so that serving never pauses."""

import os
import pickle
import subprocess
import sys
import threading
from pkgutil import resolve_name


def start(function: str, *arguments: object, ends_with_parent: bool) -> "subprocess.Popen[bytes]":
    """Calls `module:function` in a new process."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, function],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        # Linux may give each session an equal share of the cores, whatever its priority.
        start_new_session=not ends_with_parent,
        process_group=0 if ends_with_parent else None,
        # It finds a user's own modules where this process does.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    assert process.stdin is not None
    # URLs may hold passwords, so the arguments stay off the command line.
    pickle.dump((arguments, ends_with_parent), process.stdin)
    process.stdin.flush()
    if not ends_with_parent:
        process.stdin.close()
    return process


def _exit_with_parent() -> None:
    """The input closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(10)
    arguments, ends_with_parent = pickle.load(sys.stdin.buffer)
    if ends_with_parent:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    resolve_name(sys.argv[1])(*arguments)
