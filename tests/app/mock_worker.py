"""A worker with scripted times, which logs what it is asked and can be told to die.

usage: mock_worker.py LOG NAME LATENCY_NS [LIFE_IN_WHICH_TO_CRASH]
"""

import json
import os
import signal
import socket
import sys
from pathlib import Path

log, name, latency = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
earlier = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
life = 1 + sum(entry["name"] == name and entry["request"] == "load" for entry in earlier)


def states_of_the_others():
    """The scheduler's letter for each other worker of this recorder that is alive."""
    states = []
    for pid in {json.loads(line)["pid"] for line in log.read_text().splitlines()} - {os.getpid()}:
        stat = Path(f"/proc/{pid}/stat")
        if stat.exists():
            state, parent = stat.read_text().rsplit(")", 1)[1].split()[:2]
            states += [state] if int(parent) == os.getppid() else []
    return states


print("noise on standard output")
with socket.socket(fileno=3).makefile("rw") as channel, log.open("a", buffering=1) as notes:
    print(json.dumps({"protocol": 1}), file=channel, flush=True)
    for line in channel:
        request = json.loads(line)
        entry = request | {"name": name, "pid": os.getpid(), "others": states_of_the_others()}
        print(json.dumps(entry | {"cpus": sorted(os.sched_getaffinity(0))}), file=notes)
        if request.get("count", 0) > 1 and sys.argv[4:] == [str(life)]:
            print(f"last words from {log}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGSEGV)
        reply = {"outputs": []}
        if request["request"] == "run":
            # A burst's first run is slow, and profiling doubles the others.
            usual = latency * (2 if request["profile"] else 1)
            reply = {"latency_ns": [50 * latency] + [usual] * (request["count"] - 1)}
        print(json.dumps(reply), file=channel, flush=True)
