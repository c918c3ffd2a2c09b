"""A worker whose times follow a script, and which takes no time of its own.

usage: scripted_worker.py LATENCY_NS [stall=FACTOR] [load=NS] [noise=SHARE] [quiet_batch=N]
                          [sleep=SECONDS]

One run in ten stalls. The noise is an instance's own, at any batch but the quiet one. The sleep
is real, and part of loading.
"""

import json
import random
import socket
import sys
import time

script = {"stall": 1, "load": 1e8, "noise": 0, "quiet_batch": 0, "sleep": 0}
script |= {key: float(value) for key, value in (word.split("=") for word in sys.argv[2:])}
latency = float(sys.argv[1])

with socket.socket(fileno=3).makefile("rw") as channel:
    print(json.dumps({"protocol": 1}), file=channel, flush=True)
    for line in channel:
        request = json.loads(line)
        if request["request"] == "load":
            time.sleep(script["sleep"])
            if request["inputs"][0]["shape"][0] != script["quiet_batch"]:
                latency *= random.lognormvariate(0, script["noise"])
        count = request.get("count", 0)
        factors = [
            script["stall"] if count > 1 and random.random() < 0.1 else 1 for _ in range(count)
        ]
        reply = {"outputs": [], "load_ns": int(script["load"])}
        reply["latency_ns"] = [int(latency * factor) for factor in factors]
        print(json.dumps(reply), file=channel, flush=True)
