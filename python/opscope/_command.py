"""Runs the command, which does all the work."""

from __future__ import annotations

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time
import tty
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opscope._result import Result

BAD_INPUT = 2
ANSWERS = (0, 1, 3)  # the statuses of a command that is done, whatever its gates say
DRAWN = re.compile(r"\x1b\[\?7l(.*?)\x1b\[\?7h", re.DOTALL)  # one state of the progress bar


class Error(Exception):
    """With the command's message."""


class InputError(Error, ValueError):
    """A model, a key or a file is not as it must be."""


class RunError(Error, RuntimeError):
    """A build failed while it ran."""

    result: Result | None = None  # of the builds that went on


def program() -> Path:
    path = Path(os.environ.get("OPSCOPE_PROGRAM") or Path(__file__).parent / "bin/opscope")
    if not path.is_file():
        raise RunError(f"{path} is missing; install the package, or set OPSCOPE_PROGRAM")
    return path


def environment() -> dict[str, str]:
    return {"OPSCOPE_PYTHON": sys.executable, **os.environ}


def flags(**values: object) -> list[str]:
    """Those that have a value. A list gives a flag for each item, and True one without a value."""
    words = []
    for key, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                words.append("--" + key.replace("_", "-") + ("" if item is True else f"={item}"))
    return words


class Progress:
    """One line that is drawn over, or in a log a new one now and then."""

    def __init__(self) -> None:
        self.redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.width = 0
        self.last_line = time.monotonic()

    def show(self, lines: str) -> None:
        text = "; ".join(line.strip() for line in lines.splitlines())
        if self.redraws:
            with suppress(OSError, ValueError):  # a notebook has no width
                text = text[: os.get_terminal_size(sys.stderr.fileno()).columns - 1]
            print("\r" + text.ljust(self.width), end="", file=sys.stderr, flush=True)
            self.width = len(text)
        elif time.monotonic() - self.last_line > 5:
            self.last_line = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self.width:
            print("\r" + " " * self.width, end="\r", file=sys.stderr, flush=True)


@dataclass
class Answer:
    status: int
    output: str
    messages: str

    def told(self, kind: str) -> list[str]:
        """The messages of one kind: "error", "warning" or "gate"."""
        return re.findall(f"opscope: {kind}: (.*)", self.messages)


def blocks_of(terminal: int) -> Iterator[bytes]:
    with suppress(OSError):  # which is how a terminal says that its other end has closed
        while block := os.read(terminal, 65536):
            yield block


def follow(terminal: int, progress: Progress | None) -> str:
    """Shows the bar, and gives all else that the command says."""
    said = b""
    for block in blocks_of(terminal):
        said += block
        if said.count(b"\x1b[?7l") == said.count(b"\x1b[?7h"):
            text = said.decode(errors="surrogateescape")
            if progress and (states := DRAWN.findall(text)):
                progress.show(states[-1])
            said = DRAWN.sub("", text).encode(errors="surrogateescape")
    return said.decode(errors="replace")


def end(process: subprocess.Popen[bytes]) -> None:
    """Asked to stop, it ends its workers and removes its files. Killed, it takes them with it."""
    try:
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
    finally:
        process.kill()
        process.wait()


def run(
    command: str, options: Iterable[str], files: Iterable[object] = (), *, progress: bool = False
) -> Answer:
    """Its messages go to a terminal of its own. So it draws its progress, gets an interrupt only
    from here, and is hung up on if this process dies."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    shell = ["/bin/sh", "-c", 'exec "$@" 2<>"$0"', os.ttyname(theirs)]
    bar = Progress() if progress else None
    with tempfile.TemporaryFile() as output, os.fdopen(ours, "rb"):
        with os.fdopen(theirs, "wb"):
            process = subprocess.Popen(
                [*shell, str(program()), command, *options, "--", *map(str, files)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=theirs,
                env=environment(),
                start_new_session=True,
            )
        try:
            messages = follow(ours, bar)
            process.wait()
        finally:
            end(process)
            if bar:
                bar.erase()
        output.seek(0)
        answer = Answer(process.returncode, output.read().decode(errors="replace"), messages)
    if answer.status not in ANSWERS:
        message = "; ".join(answer.told("error")) or f"status {answer.status}: {messages.strip()}"
        raise (InputError if answer.status == BAD_INPUT else RunError)(message)
    return answer
