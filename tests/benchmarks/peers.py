"""The engine against ONNX Runtime and OpenVINO, interleaved in one recording for each row."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which ONNX Runtime reads as it loads

import numpy as np
import onnx
import onnxruntime
import scaling
from peer_models import (
    BERT,
    RESNET,
    SMALL_BERT,
    TUNED_ON,
    UNTUNED,
    Model,
    quantize_as_usual,
    quantize_statically,
    seeded_inputs,
)
from recording import interval, opscope, record, target

PARTS = ["f32", "files", "bf16", "quant", "int8", "scaling"]
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

# Of times, relative to the faster peer's: the geometric mean, and the worst model.
F32_LIMITS = (0.75, 0.95)
FILE_LIMITS = (0.85, 1.0)
BF16_LIMIT = 0.95
QUANT_LIMITS = {RESNET.name: 0.35, BERT.name: 0.35}  # relative to the engine's own f32; otherwise 1
ERROR_LIMIT = 1e-4
MEMORY_LIMIT = 1.0
START_LIMIT = 1.25
OVERHEAD_LIMIT = 1.02


@dataclass
class Row:
    model: Model
    threads: int
    ratio: float  # over the faster peer
    error: float
    memory: float  # over ONNX Runtime, as `start` is
    start: float
    overhead: float


def peer_build(runtime: str) -> str:
    return f"{runtime}:runtime={runtime},python={sys.executable}"


def inverted(change: dict[str, float]) -> dict[str, float]:
    """The engine is the baseline, so that one recording pairs it with each peer."""
    return {"ratio": 1 / change["ratio"], "low": 1 / change["high"], "high": 1 / change["low"]}


def milliseconds(build: dict[str, Any]) -> str:
    time = build["latency_ms"]["p50"]
    return f"{time:.{1 if time >= 10 else 2}f} ms"


def print_table_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def checked(report: dict[str, Any]) -> dict[str, Any]:
    for build in report["builds"]:
        if build["failure"]:
            raise SystemExit(f"{build['name']} failed: {build['failure']}")
    return report


def measure_f32(model: Model, flags: argparse.Namespace, folder: Path) -> list[Row]:
    session = onnxruntime.InferenceSession(model.file())
    inputs = seeded_inputs(model, session, flags.batch)
    names = [output.name for output in session.get_outputs()]
    sizes = {n: abs(a).max() for n, a in zip(names, session.run(None, inputs), strict=True)}
    del session
    np.savez(folder / "inputs.npz", **inputs)
    builds = ["--build", "opscope:default"]
    for runtime in flags.peer:
        builds += ["--build", peer_build(runtime)]
    rows = []
    for threads in flags.threads:
        common = ("--data", folder / "inputs.npz", "--threads", threads, "--seconds", flags.seconds)
        report = checked(record(model.file(), *builds, *common))
        ours, *peers = report["builds"]
        totals = [inverted(comparison["total"]) for comparison in report["comparisons"]]
        total = max(totals, key=lambda change: change["ratio"])
        row = Row(
            model,
            threads,
            total["ratio"],
            max(
                output["max_abs"] / sizes[output["name"]]
                for comparison in report["comparisons"]
                for output in comparison["outputs"]
            ),
            ours["peak_bytes"] / peers[0]["peak_bytes"],
            (ours["load_ms"] + ours["first_run_ms"])
            / (peers[0]["load_ms"] + peers[0]["first_run_ms"]),
            ours["profiling_overhead"],
        )
        times = [milliseconds(build) for build in (*peers, ours)]
        figures = (f"{row.error:.1e}", f"{row.memory:.2f}", f"{row.start:.2f}")
        print_row(model.name, threads, *times, interval(total), *figures)
        rows.append(row)
        flags.versions |= {k: v for b in report["builds"] for k, v in b["versions"].items()}
    return rows


def within(what: str, value: float, limit: float) -> bool:
    return target(f"{what}: {value:.3g}, limit {limit:g}", met=value <= limit)


def against_limits(
    what: str, rows: list[tuple[str, int, float]], limits: tuple[float, float]
) -> list[bool]:
    """A row is a model's name, its threads and its ratio."""
    means = [
        within(
            f"{what}, the geometric mean at threads={threads}",
            statistics.geometric_mean(ratio for _, own, ratio in rows if own == threads),
            limits[0],
        )
        for threads in sorted({threads for _, threads, _ in rows})
    ]
    name, _, worst = max(rows, key=lambda row: row[2])
    return [*means, within(f"{what}, the worst ratio, on {name}", worst, limits[1])]


def f32_part(models: list[Model], flags: argparse.Namespace, folder: Path) -> list[bool]:
    peers = [PEERS[runtime] for runtime in flags.peer]
    ratios = ("Ratio to the faster (95%)", "Error", "Memory", "Cold start")
    print_table_header("Model", "Threads", *peers, "Opscope", *ratios)
    rows = [row for model in models for row in measure_f32(model, flags, folder)]
    print(f"\nMemory and start are over those of {peers[0]}. Versions: {flags.versions}")
    met = against_limits(
        "f32", [(row.model.name, row.threads, row.ratio) for row in rows], F32_LIMITS
    )
    for what, field, limit in (
        ("error", "error", ERROR_LIMIT),
        ("ratio of peak memory", "memory", MEMORY_LIMIT),
        ("ratio of the time to the first result", "start", START_LIMIT),
    ):
        value, name = max((getattr(row, field), row.model.name) for row in rows)
        met.append(within(f"the worst {what}, on {name}", value, limit))
    return met + [
        within(
            f"profiled over unprofiled time of the {row.model.name} at threads={row.threads}",
            round(row.overhead, 3),
            OVERHEAD_LIMIT,
        )
        for row in rows
        if row.model is SMALL_BERT
    ]


def has_vnni() -> bool:
    return "backends whose int8 saturates: none" in opscope("info")


def saved_inputs(model: Model, batch: int, folder: Path) -> tuple[Path, dict[str, Any]]:
    inputs = seeded_inputs(model, onnxruntime.InferenceSession(model.file()), batch)
    np.savez(folder / "inputs.npz", **inputs)
    return folder / "inputs.npz", inputs


def raced(
    file: Path, builds: list[str], data: Path, threads: int, seconds: float
) -> dict[str, Any]:
    named = [word for build in builds for word in ("--build", build)]
    common = ("--data", data, "--threads", threads, "--seconds", seconds, "--latency-only")
    return checked(record(file, *named, *common))


def raced_on_file(
    file: Path, peers: list[str], data: Path, threads: int, seconds: float
) -> dict[str, Any]:
    """Without a peer that fails on the file, as OpenVINO does on some, while another is left."""
    try:
        return raced(file, ["opscope:default", *map(peer_build, peers)], data, threads, seconds)
    except SystemExit as failure:
        sound = [peer for peer in peers if f"error: build '{peer}'" not in str(failure)]
        if sound in ([], peers):
            raise
        return raced_on_file(file, sound, data, threads, seconds)


def files_part(models: list[Model], flags: argparse.Namespace, folder: Path) -> list[bool]:
    """One file of ONNX Runtime's quantizer in all three engines."""
    peers = [PEERS[runtime] for runtime in flags.peer]
    ratios = ("Ratio to the faster (95%)", "Memory")
    print_table_header("int8 file", "Threads", *peers, "Opscope", *ratios)
    rows = []
    for model in models:
        data, inputs = saved_inputs(model, flags.batch, folder)
        quantize_as_usual(model, [inputs], folder / "int8.onnx", vnni=has_vnni())
        for threads in flags.threads:
            report = raced_on_file(folder / "int8.onnx", flags.peer, data, threads, flags.seconds)
            ours, *others = report["builds"]
            totals = [inverted(comparison["total"]) for comparison in report["comparisons"]]
            total = max(totals, key=lambda change: change["ratio"])
            memory = f"{ours['peak_bytes'] / others[0]['peak_bytes']:.2f}"
            measured = {build["name"]: milliseconds(build) for build in report["builds"]}
            times = (measured.get(name, "fails") for name in (*flags.peer, "opscope"))
            print_row(model.name, threads, *times, interval(total), memory)
            rows.append((model.name, threads, total["ratio"]))
    print()
    return against_limits("int8 files", rows, FILE_LIMITS)


def race_on_bf16(model: Model, common: tuple[object, ...], folder: Path) -> list[dict[str, Any]]:
    """The report against the engine's f32, for the errors, and the one against OpenVINO."""
    builds = ("f32:default", f"{peer_build('openvino')},precision=bf16", "opscope:precision=bf16")
    profile = folder / "bf16.opscope"
    named = [f"--build={build}" for build in builds]
    opscope("record", model.file(), *named, *common, "--force", "-o", profile)
    return [
        checked(json.loads(opscope("compare", profile, "--format", "json", *pair)))
        for pair in ((), ("--baseline", "openvino", "--candidate", "opscope"))
    ]


def bf16_part(models: list[Model], flags: argparse.Namespace, folder: Path) -> list[bool]:
    qualities = ("OpenVINO's SQNR", "Opscope's SQNR")
    print_table_header("bf16", "Threads", "OpenVINO", "Opscope", "Ratio (95%)", *qualities)
    met = {}
    for model in models:
        data, _ = saved_inputs(model, flags.batch, folder)
        for threads in flags.threads:
            common = ("--data", data, "--threads", threads, "--seconds", flags.seconds)
            whole, paired = race_on_bf16(model, common, folder)
            theirs, ours = (
                min(output["sqnr_db"] for output in comparison["outputs"])
                for comparison in whole["comparisons"]
            )
            total = paired["comparisons"][0]["total"]
            times = map(milliseconds, whole["builds"][1:])
            errors = (f"{theirs:.1f} dB", f"{ours:.1f} dB")
            print_row(model.name, threads, *times, interval(total), *errors)
            met[model.name, threads] = total["ratio"] <= BF16_LIMIT and ours >= theirs
    print()
    return [
        target(f"bf16 {name} at threads={threads}: limit {BF16_LIMIT}, no worse", met=is_met)
        for (name, threads), is_met in met.items()
    ]


def quant_part(models: list[Model], flags: argparse.Namespace, folder: Path) -> list[bool]:
    print_table_header("Model", "Threads", "f32", "`quant=shifted`", "Ratio (95%)")
    builds = ["f32:default", "int8:quant=shifted,calibration-batches=1"]
    rows = []
    for model in models:
        data, _ = saved_inputs(model, flags.batch, folder)
        for threads in flags.threads:
            report = raced(model.file(), builds, data, threads, flags.seconds)
            total = report["comparisons"][0]["total"]
            print_row(model.name, threads, *map(milliseconds, report["builds"]), interval(total))
            rows.append((model.name, threads, total["ratio"]))
    print()
    return [
        within(f"quant=shifted {name} at threads={threads}", ratio, QUANT_LIMITS.get(name, 1))
        for name, threads, ratio in rows
    ]


def least_sqnr(references: list[Any], outputs: list[Any]) -> float:
    return min(
        float(10 * np.log10(np.square(real).sum() / np.square(real - output).sum()))
        for real, output in zip(references, outputs, strict=True)
    )


def measure_int8(model: Model, flags: argparse.Namespace, folder: Path) -> bool:
    """Both runtimes calibrate on the same four inputs, and are judged on eight others."""
    session = onnxruntime.InferenceSession(model.file())
    timed, calibrating, judged = (
        seeded_inputs(model, session, batch, seed) for seed, batch in enumerate((flags.batch, 4, 8))
    )
    references = session.run(None, judged)
    del session
    folder.mkdir()
    for name, inputs in (("timed", timed), ("calibrating", calibrating), ("judged", judged)):
        np.savez(folder / f"{name}.npz", **inputs)
    quantized = folder / "int8.onnx"
    quantize_statically(model, [calibrating], quantized, vnni=has_vnni())
    calibration = ("--calibrate", folder / "calibrating.npz")
    saving = ("--data", folder / "judged.npz", "--save", folder / "out")
    opscope("run", model.file(), "--build", "quant=shifted", *calibration, *saving)
    saved = [onnx.load_tensor(folder / f"out/output_{i}.pb") for i in range(len(references))]
    ours = least_sqnr(references, [onnx.numpy_helper.to_array(tensor) for tensor in saved])
    theirs = least_sqnr(references, onnxruntime.InferenceSession(quantized).run(None, judged))
    data = ("--data", folder / "timed.npz", *calibration)
    peer = f"{peer_build('onnxruntime')},model={quantized}"
    met = ours >= theirs
    for threads in flags.threads:
        builds = ("--build", peer, "--build", "opscope:quant=shifted")
        common = ("--threads", threads, "--seconds", flags.seconds)
        report = checked(record(model.file(), *builds, *data, *common))
        total = report["comparisons"][0]["total"]
        times = map(milliseconds, report["builds"])
        print_row(
            model.name, threads, *times, interval(total), f"{theirs:.1f} dB", f"{ours:.1f} dB"
        )
        met = met and total["ratio"] <= 1
    return met


def int8_part(models: list[Model], flags: argparse.Namespace, folder: Path) -> list[bool]:
    runtimes = ("ONNX Runtime", "Opscope")
    qualities = (f"{runtime}'s SQNR" for runtime in runtimes)
    print_table_header("int8", "Threads", *runtimes, "Ratio (95%)", *qualities)
    results = {model.name: measure_int8(model, flags, folder / model.name) for model in models}
    print()
    return [target(f"int8 {name}: no slower, no worse", met=met) for name, met in results.items()]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each row; at least 8 trials")
    parser.add_argument("--peer", choices=PEERS, nargs="+", default=list(PEERS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--untuned", action="store_true", help="models that no kernel was tuned on")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    names = [model.name for model in TUNED_ON + UNTUNED]
    parser.add_argument("--model", choices=names, nargs="+", help="only these")
    parser.set_defaults(versions={})
    return parser.parse_args()


def main() -> int:
    flags = parse_flags()
    models = UNTUNED if flags.untuned else TUNED_ON
    if flags.model:
        models = [model for model in TUNED_ON + UNTUNED if model.name in flags.model]
    for model in models:
        if flags.batch != 1 and not model.open_batch:
            print(f"{model.name} is left out, since its batch is fixed")
    models = [model for model in models if flags.batch == 1 or model.open_batch]
    for model in models:
        model.file()  # exporters print, which would break up the tables
    met = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "f32" in flags.only and models:
            met += f32_part(models, flags, folder)
        if "files" in flags.only and models:
            met += files_part(models, flags, folder)
        if "bf16" in flags.only and models and "bf16" in Path("/proc/cpuinfo").read_text():
            met += bf16_part(models, flags, folder)
        if "quant" in flags.only and models and has_vnni():
            met += quant_part(models, flags, folder)
        if "int8" in flags.only and (both := [m for m in models if m in (RESNET, BERT)]):
            met += int8_part(both, flags, folder)
        if "scaling" in flags.only and models == TUNED_ON and flags.batch == 1:
            met += [scaling.loading_is_linear(folder), scaling.profiling_is_cheap(folder)]
    if not met:
        raise SystemExit("these options leave nothing to measure")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
