"""Git repositories and workers with a slowdown planted in them."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# Its times are its model's, with a little noise. So tests of the search depend on no machine.
WORKER = """\
import json, random, socket, sys
from pathlib import Path

with socket.socket(fileno=3).makefile("rw") as channel:
    print(json.dumps({"protocol": 1}), file=channel, flush=True)
    for line in channel:
        request, reply = json.loads(line), {"outputs": []}
        if request["request"] == "load":
            ns = float(Path(sys.argv[1] if sys.argv[1:] else request["model"]).read_text())
        if request["request"] == "run":
            times = [round(ns * random.gauss(1, 0.001)) for _ in range(request["count"])]
            reply = {"latency_ns": times}
        print(json.dumps(reply), file=channel, flush=True)
"""


def scripted_worker(folder: Path) -> str:
    """Its command. An argument names the file with its time, in place of the model."""
    path = folder / "scripted.py"
    path.write_text(WORKER)
    return f"{sys.executable} -S '{path}'"


def git(folder: Path, *words: str | Path) -> str:
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    command: list[str | Path] = [
        "git",
        "-C",
        folder,
        *identity,
        "-c",
        "commit.gpgsign=false",
        *words,
    ]
    return subprocess.check_output(command, text=True).strip()


def commit_each(folder: Path, versions: Sequence[Mapping[str, str | bytes]]) -> list[str]:
    """Makes a repository with one commit for each dictionary of files. Gives their hashes."""
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    hashes = []
    for number, files in enumerate(versions):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--allow-empty", "-m", f"Change {number}")
        hashes.append(git(folder, "rev-parse", "HEAD"))
    return hashes
