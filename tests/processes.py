"""Watching a recorder and its workers from outside."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def finished_trials(path):
    try:
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(DISTINCT trial) FROM trials").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def living_processes():
    """Each one's id, its parent's and its session's."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent, _, session = path.read_text().rsplit(")", 1)[1].split()[:4]
        except (FileNotFoundError, ProcessLookupError):
            continue
        if state != "Z":
            yield int(path.parent.name), int(parent), int(session)


def is_alive(pid):
    return any(process == pid for process, _, _ in living_processes())


def children_of(pid):
    return [process for process, parent, _ in living_processes() if parent == pid]


def members_of(leader):
    return [process for process, _, session in living_processes() if session == leader]
