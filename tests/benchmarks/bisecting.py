"""Whether `opscope bisect` finds a slowdown of 5% in a real repository of 32 commits, and how soon.

Each commit exports a stack of dense layers. From a random commit on, one layer has more columns,
and the commit that the search tries first does not build.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from planted import commit_each
from recording import BIN, target

EXPORT = """\
import numpy as np
import onnx
from onnx import helper, numpy_helper

LAYERS, WIDTH, WIDER = 10, 256, {wider}
random = np.random.default_rng(0)
nodes, weights = [], []
for i in range(LAYERS):
    shape = (WIDTH, WIDTH + WIDER.get(i, 0))
    weights.append(numpy_helper.from_array(random.normal(size=shape).astype("f"), f"w{{i}}"))
    nodes.append(helper.make_node("MatMul", ["x", f"w{{i}}"], [f"y{{i}}"], f"layer{{i}}"))
value = lambda name, shape: helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
outputs = [value(f"y{{i}}", None) for i in range(LAYERS)]
graph = helper.make_graph(nodes, "stack", [value("x", [64, WIDTH])], outputs, weights)
onnx.save(helper.make_model(graph, doc_string="revision {number}"), "model.onnx")
"""


def attempt(folder: Path, seed: int) -> bool:
    dice = random.Random(seed)
    broken, layer = 15, dice.randrange(10)
    guilty = dice.choice([n for n in range(1, 32) if n not in (broken, broken + 1)])
    versions = []
    for number in range(32):
        text = EXPORT.format(wider={layer: 128} if number >= guilty else {}, number=number)
        versions.append({"export.py": "import missing\n" if number == broken else text})
    commits = commit_each(folder / "repository", versions)
    command = [
        str(BIN / "opscope"),
        "bisect",
        "--good",
        commits[0],
        "--bad",
        commits[-1],
        "--threads",
        "1",
    ]
    command += ["--run", f"{sys.executable} export.py", "--format", "json"]
    env = os.environ | {"XDG_CACHE_HOME": str(folder)}
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder / "repository", env=env, capture_output=True)
    seconds = time.monotonic() - start
    result = json.loads(done.stdout)
    names = [op["name"] for op in result["ops"][:1]]
    is_right = result["first_slower"] == commits[guilty] and names == [f"layer{layer}"]
    print(
        f"commit {guilty:2}, layer {layer}: {'found' if is_right else 'MISSED'}",
        f"in {seconds:.0f} s,",
        f"{result['recordings']} recordings, {len(result['skipped'])} skipped;",
        f"the ends differ by {result['overall']['ratio']:.3f}×",
        flush=True,
    )
    return is_right and seconds < 120


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    found = 0
    for seed in range(given.seed, given.seed + given.tries):
        with tempfile.TemporaryDirectory() as folder:
            found += attempt(Path(folder), seed)
    words = f"9 of 10 tries name the commit and the operator in 2 minutes: {found} of {given.tries}"
    return 0 if target(words, met=found >= 0.9 * given.tries) else 1


if __name__ == "__main__":
    sys.exit(main())
