"""The command `opscope`, whose builds run in this Python unless they name another."""

import os
import signal
import sys

from opscope._command import environment, program


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(program(), ["opscope", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
