"""Forks a worker into a child whose memory counts, and behaves, as a fresh process's would."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import signal
from pathlib import Path
from typing import Any

PAGE_MAP = Path("/proc/self/pagemap")
PR_SET_PDEATHSIG = 1


def can_fork() -> bool:
    """Some sandboxes do not tell which pages a process has."""
    return os.access(PAGE_MAP, os.R_OK)


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def library_pages() -> list[tuple[Any, Any]]:
    """Each read-only mapping of a file: its bytes, and the offsets of its resident pages."""
    import numpy as np

    found = []
    with PAGE_MAP.open("rb", buffering=0) as page_map:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights, _, _, inode, *name = line.split()
            if rights[:2] != b"r-" or inode == b"0" or name[0].startswith(b"/dev/"):
                continue
            start, end = (int(address, 16) for address in span.split(b"-"))
            first, count = start // mmap.PAGESIZE, (end - start) // mmap.PAGESIZE
            entries = np.frombuffer(os.pread(page_map.fileno(), 8 * count, 8 * first), np.int64)
            memory = np.ctypeslib.as_array((ctypes.c_uint8 * (end - start)).from_address(start))
            found.append((memory, mmap.PAGESIZE * np.flatnonzero(entries < 0)))
    return found


class Parent:
    def __init__(self) -> None:
        self.pages = library_pages()
        self.prctl = ctypes.CDLL(None).prctl
        gc.freeze()  # or a child's collections would copy every object's page

    def fork(self) -> int:
        """Gives the child's id, and 0 in the child."""
        parent = os.getpid()
        if child := os.fork():
            return child
        self.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
        # A fork drops these pages, which would lower the peak and put faults into the load.
        for memory, resident in self.pages:
            memory[resident].sum()
        return 0


def wait_for(child: int) -> dict[str, str]:
    """The parent's reply, once the child has ended."""
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status >= 0:
        return {"error": f"the worker exited with status {status}"} if status else {}
    cause = f"signal {-status} ({signal.strsignal(-status)})"
    guess = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return {"error": f"the worker was killed by {cause}{guess}"}
