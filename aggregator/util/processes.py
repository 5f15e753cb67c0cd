"""Starting other processes."""

import os
import subprocess
import sys
from typing import BinaryIO

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
"""The `creationflags` without which Windows opens a console for a service's child."""


def take_stdin() -> BinaryIO:
    """Standard input, for one thread to wait on. The process is left with an empty one.

    On Windows, loading a native library touches standard input, and hangs behind a pending read.
    """
    taken = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), sys.stdin.fileno())
    return taken


def module_command(module: str) -> list[str]:
    # -P keeps the working folder, which may be anyone's project, out of the import path.
    return [sys.executable, "-P", "-m", module]
