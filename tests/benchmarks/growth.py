"""Each command's processor time and peak memory on a large input, and on one ten times as large."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import made_traces
import numpy as np
import onnx
import scaling
import symbols
from onnx import helper
from recording import BIN, opscope, target

# Sorting and the caches add a little to ten. Whatever is quadratic comes near a hundred.
LIMIT = 15
QUICK = ("--threads", 1, "--seconds", 0.01)

Command = list[object]


def run(model: object, folder: Path, *flags: object) -> Command:
    return ["run", model, "--build", "threads=1", *flags, "--save", folder / "out", "--force"]


def record(folder: Path, *arguments: object) -> Command:
    return ["record", *arguments, *QUICK, "-o", folder / "new.opscope", "--force"]


def save_json(path: Path, value: object) -> Path:
    path.write_text(json.dumps(value))
    return path


def onnx_nodes(folder: Path, count: int) -> Command:
    return run(scaling.save(scaling.layers(count), folder / "m.onnx"), folder)


def training_nodes(folder: Path, count: int) -> Command:
    return [*onnx_nodes(folder, count), "--train"]


def quantized_nodes(folder: Path, count: int) -> Command:
    model = scaling.save(scaling.layers(count), folder / "m.onnx")
    return ["run", model, "--build", "quant=shifted,threads=1", "--save", folder / "out", "--force"]


def mxnet_nodes(folder: Path, count: int) -> Command:
    model = symbols.Model()
    last = model.input(np.ones((1, 4), "f"))
    for _ in range(count):
        last = model.add("broadcast_add", last, model.weight(np.ones(4, "f")))
    return run(model.save(folder), folder, "--data", folder / "inputs.npz")


def npz_arrays(folder: Path, count: int) -> Command:
    names = [f"x{i}" for i in range(count)]
    *inputs, y = (helper.make_tensor_value_info(n, 1, [4]) for n in [*names, "y"])
    graph = helper.make_graph([helper.make_node("Sum", names, ["y"])], "sum", inputs, [y])
    onnx.save(helper.make_model(graph), folder / "m.onnx")
    np.savez_compressed(folder / "x.npz", **dict.fromkeys(names, np.ones(4, "f")))  # type: ignore[arg-type]
    return run(folder / "m.onnx", folder, "--data", folder / "x.npz")


def npy_elements(folder: Path, count: int) -> Command:
    np.save(folder / "x.npy", np.ones((count // 1000, 1000), ">f4", order="F"))
    shape = f"{count // 1000}x1000"
    return run("op:Relu", folder, "--shape", shape, "--data", folder / "x.npy")


def labelled_samples(folder: Path, count: int) -> Command:
    model = scaling.save(scaling.chain(1), folder / "m.onnx")
    np.save(folder / "x.npy", np.ones((count, scaling.WIDTH), "f"))
    labels = save_json(folder / "labels.json", [0] * count)
    return record(folder, model, "--data", folder / "x.npy", "--labels", labels)


def recorded_operators(folder: Path, count: int) -> Command:
    """Of two files that share no name, so that their operators match by position."""
    nodes, weights = scaling.chain(count)
    first = scaling.save((nodes, weights), folder / "a.onnx")
    for node in nodes:
        node.name = f"other.{node.name}"
        for names in (node.input, node.output):
            names[0] = names[0].replace("t", "u")
    second = scaling.save((nodes, weights), folder / "b.onnx")
    return record(folder, first, "--build", "default", "--build", f"b:model={second}")


def reported_operators(folder: Path, count: int) -> Command:
    opscope(*recorded_operators(folder, count))
    return ["export", folder / "new.opscope", "-o", folder / "report.html", "--force"]


def trace_names(folder: Path, count: int) -> Command:
    events = [made_traces.span("cpu_op", f"op{i}", 3 * i, 2) for i in range(count)]
    return ["compare", *(save_json(folder / f"{n}.json", {"traceEvents": events}) for n in "ab")]


def trace_threads(folder: Path, count: int) -> Command:
    events = [made_traces.span("cpu_op", "op", 3 * i, 2, tid=i) for i in range(count)]
    return ["compare", save_json(folder / "a.json", {"traceEvents": events})]


def trtexec_layers(folder: Path, count: int) -> Command:
    layers = [{"name": f"Conv_{i} + Relu_{i}", "averageMs": 1} for i in range(count)]
    return ["compare", *(save_json(folder / f"{n}.json", [{"count": 2}, *layers]) for n in "ab")]


def nsight_kernels(folder: Path, count: int) -> Command:
    calls = [{"start": 9 * i, "end": 9 * i + 4, "correlationId": i + 1} for i in range(count)]
    thread = {"globalTid": 1 << 24 | 1, "nameId": 0}
    place = {"globalPid": 1 << 24, "deviceId": 0, "streamId": 7, "shortName": 1}
    report = made_traces.save_nsight(
        folder / "report.sqlite",
        StringIds=[{"id": 0, "value": "launch"}, {"id": 1, "value": "kernel"}],
        CUPTI_ACTIVITY_KIND_RUNTIME=[call | thread for call in calls],
        CUPTI_ACTIVITY_KIND_KERNEL=[call | place for call in calls],
    )
    return ["import", report, "-o", folder / "new.opscope", "--force"]


def study_cases(folder: Path, count: int) -> Command:
    case = {"models": "op:Relu", "shapes": "{n}", "for": {"n": list(range(1, count + 1))}}
    study = save_json(folder / "study.json", {"builds": ["index=32", "index=64"], **case})
    return ["study", study, *QUICK, "-o", folder / "new.opscope", "--force"]


INPUTS: dict[Callable[[Path, int], Command], int] = {
    onnx_nodes: 10_000,
    training_nodes: 3000,
    quantized_nodes: 3000,
    mxnet_nodes: 5000,
    npz_arrays: 2000,
    npy_elements: 5_000_000,
    labelled_samples: 2000,
    recorded_operators: 1000,
    reported_operators: 1000,
    trace_names: 5000,
    trace_threads: 1000,
    trtexec_layers: 5000,
    nsight_kernels: 50_000,
    study_cases: 2,
}


def cost(make: Callable[[Path, int], Command], count: int) -> tuple[float, float]:
    """The least seconds and MiB of three runs, workers included."""
    with tempfile.TemporaryDirectory() as folder:
        # GNU time starts it, since a child of this process would inherit this one's peak.
        command = ["time", "-f", "%U %S %M", BIN / "opscope", *make(Path(folder), count)]
        turns = []
        for _ in range(3):
            done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise SystemExit(done.stderr)
            user, system, kib = map(float, done.stderr.splitlines()[-1].split())
            turns.append((user + system, kib / 1024))
    return min(seconds for seconds, _ in turns), min(peak for _, peak in turns)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these inputs")
    names = parser.parse_args().names
    print("| Input | Count | Seconds | At ten times | Peak MiB | At ten times |")
    print("|---|---|---|---|---|---|")
    worst = 0.0
    for make, count in INPUTS.items():
        if not names or make.__name__ in names:
            (seconds, peak), (more_seconds, more_peak) = cost(make, count), cost(make, 10 * count)
            worst = max(worst, more_seconds / seconds, more_peak / peak)
            print(
                f"| `{make.__name__}` | {count:,} | {seconds:.2f} | {more_seconds / seconds:.1f}× "
                f"| {peak:.0f} | {more_peak / peak:.1f}× |",
                flush=True,
            )
    return (
        0 if target(f"growth: at worst {worst:.1f}, limit {LIMIT}", met=0 < worst <= LIMIT) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
