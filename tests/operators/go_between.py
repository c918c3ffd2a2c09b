"""A worker that stands between the recorder and the built-in one, and may change its replies."""

import sys

import harness

RELAY = """
import json, os, socket, subprocess, sys
ours, theirs = socket.socketpair()
hand_over = lambda: os.dup2(theirs.fileno(), 3)
subprocess.Popen([sys.argv[1], "worker"], close_fds=False, preexec_fn=hand_over)
worker, recorder = ours.makefile("rw"), socket.socket(fileno=3).makefile("rw")
def ask(line):
    print(line.strip(), file=worker, flush=True)
    return json.loads(worker.readline())
print(worker.readline().strip(), file=recorder, flush=True)
for line in recorder:
    reply = ask(line)
    meddle(json.loads(line)["request"], reply, *sys.argv[2:])
    print(json.dumps(reply), file=recorder, flush=True)
"""


def worker_key(folder, source, *arguments):
    """`source` defines `meddle(kind, reply, *arguments)`, which may `ask` the built-in worker."""
    (folder / "between.py").write_text(source + RELAY)
    words = (sys.executable, "-S", folder / "between.py", harness.OPSCOPE, *arguments)
    return "worker=" + " ".join(f'"{word}"' for word in words)
