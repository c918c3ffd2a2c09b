"""How far separate files of an unchanged program differ, and whether the default allows for it."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from recording import opscope, target

STEPS = 20
DOUBLED_PAIRS = 5
A_SIDE = 5


def trace_pytorch(path: Path, passes: int) -> None:
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).eval()
    x = torch.randn(4, 128, 256)
    with (
        torch.no_grad(),
        torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=1, warmup=3, active=STEPS, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(str(path)),
        ) as profiler,
    ):
        for _ in range(STEPS + 4):
            for _ in range(passes):
                layer(x)
            profiler.step()


def trace_onnxruntime(path: Path, passes: int) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_profiling = True
    options.profile_file_prefix = str(path)
    session = onnxruntime.InferenceSession(path.with_name("model.onnx"), options)
    (first,) = session.get_inputs()
    images = np.ones((passes, 3, 224, 224), np.float32)
    for _ in range(STEPS + 1):
        session.run(None, {first.name: images})
    Path(session.end_profiling()).rename(path)


def make(kind: str, path: Path, passes: int = 1) -> Path:
    """A fresh process makes each file. Two passes are twice the work."""
    if kind == "recording":
        flags = ["--dim", f"batch={passes}", "--threads", 1, "--seconds", 1]
        opscope("record", path.with_name("model.onnx"), *flags, "-o", path)
    else:
        command = [sys.executable, __file__, "--trace", kind, str(path), str(passes)]
        subprocess.run(command, check=True, capture_output=True)
    return path


def compared(*files: object) -> dict[str, Any]:
    report = json.loads(opscope("compare", *files, "--format", "json"))
    comparison: dict[str, Any] = report["comparisons"][0]
    return comparison


def changes(comparisons: list[dict[str, Any]]) -> int:
    return sum(each["total"]["verdict"] in ("slower", "faster") for each in comparisons)


def measure(kind: str, folder: Path, count: int) -> list[bool]:
    pairs = [[make(kind, folder / f"{kind}-{i}{side}") for side in "ab"] for i in range(count)]
    unchanged = [compared(*pair) for pair in pairs]
    logs = [math.log(each["total"]["ratio"]) for each in unchanged]
    drift = math.expm1(1.96 * math.sqrt(sum(log**2 for log in logs) / count))
    groups = [pairs[i : i + A_SIDE] for i in range(0, count - A_SIDE + 1, A_SIDE)]
    pooled = [compared(*(a for a, _ in g), "--against", *(b for _, b in g)) for g in groups]
    print(
        f"{kind}: drift {drift:.1%}, at worst {math.expm1(max(map(abs, logs))):.1%}; allowed "
        f"{unchanged[0]['drift']:.0%}. With no allowance, "
        f"{changes([compared(*pair, '--drift', 0) for pair in pairs])} of {count} changed; "
        f"with {A_SIDE} files a side, {changes(pooled)} of {len(pooled)}."
    )
    doubled = [
        compared(make(kind, folder / f"{kind}-{i}c"), make(kind, folder / f"{kind}-{i}d", 2))
        for i in range(DOUBLED_PAIRS)
    ]
    found = sum(each["total"]["verdict"] == "slower" for each in doubled)
    alarms, most = changes(unchanged), count // 10
    return [
        target(f"{alarms} of {count} unchanged pairs changed, limit {most}", met=alarms <= most),
        target(
            f"twice the work was slower in {found} of {len(doubled)}", met=found == len(doubled)
        ),
    ]


def main() -> int:
    tracers = {"pytorch": trace_pytorch, "onnxruntime": trace_onnxruntime}
    kinds = [*tracers, "recording"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--trace", nargs=3, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.trace:
        kind, path, passes = flags.trace
        tracers[kind](Path(path), int(passes))
        return 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        opscope("zoo", "mobilenet_v2", "-o", folder / "model.onnx")
        results = [met for kind in flags.only for met in measure(kind, folder, flags.pairs)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
