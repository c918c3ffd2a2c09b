"""How soon a recording decides, and how narrow its interval gets in a given time."""

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import real_models
from recording import interval, record, target, timed, write_chain

ITSELF = ["--build", "a:default", "--build", "b:default"]
Report = dict[str, Any]


def width_of(report: Report) -> float:
    total = report["comparisons"][0]["total"]
    return math.log(total["high"] / total["low"]) / 2


def counted_share(report: Report) -> float:
    return float(report["measuring"]["counted_s"] / report["measuring"]["wall_s"])


def widths(flags: argparse.Namespace, _: Path) -> list[bool]:
    """The other program goes first, and this one gets the time that it took."""
    models = {
        "MobileNetV2": real_models.vision("mobilenet_v2"),
        "ResNet-50": real_models.vision("resnet50"),
        "BERT-base": real_models.bert(),
    }
    ratios, shares = [], []
    for name, model in models.items():
        arguments = ["record", model, *ITSELF, "--threads", flags.threads, "--tolerance", "0.01%"]
        seconds, theirs = 20.0, None
        if flags.beside:
            seconds, theirs = timed(*arguments, program=flags.beside)
        taken, ours = timed(*arguments, "--seconds", f"{seconds:.1f}")
        shares.append(counted_share(ours))
        line = f"{name}: ±{width_of(ours):.2%} in {taken:.1f} s, {shares[-1]:.0%} counted"
        if theirs:
            ratios.append(width_of(ours) / width_of(theirs))
            line += f"; the other ±{width_of(theirs):.2%} in {seconds:.1f} s"
        print(line, flush=True)
    met = [target(f"at least {min(shares):.0%} was counted, least 60%", met=min(shares) >= 0.6)]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        met.append(target(f"intervals are {mean:.2f} as wide, limit 0.5", met=mean <= 0.5))
    return met


def mostly(
    words: str, tries: int, passes: Callable[[float, Report], bool], *command: object
) -> list[bool]:
    passed = 0
    for _ in range(tries):
        seconds, report = timed(*command)
        passed += passes(seconds, report)
        totals = [f"{interval(c['total'])} {c['total']['verdict']}" for c in report["comparisons"]]
        print(f"{seconds:4.1f} s, {report['builds'][0]['trials']} trials:", *totals, flush=True)
    return [target(f"{words} in {passed} of {tries}, least 80%", met=passed >= 0.8 * tries)]


def chains(folder: Path, lengths: tuple[int, int], threads: int) -> list[object]:
    """The flags that compare two chains of products, of which the first takes about 10 ms."""
    trial = record(
        write_chain(folder / "trial.onnx", lengths[0]), "--threads", threads, "--seconds", 1
    )
    rows = 16 * round(8 * 10 / trial["builds"][0]["latency_ms"]["p50"])
    usual, longer = (write_chain(folder / f"{n}.onnx", n, rows=rows) for n in lengths)
    return [usual, "--build", "default", "--build", f"model={longer}", "--threads", threads]


def is_slower(within: float) -> Callable[[float, Report], bool]:
    return lambda s, report: (
        s <= within and report["comparisons"][0]["total"]["verdict"] == "slower"
    )


def small(flags: argparse.Namespace, folder: Path) -> list[bool]:
    command = [
        "record",
        *chains(folder, (100, 101), flags.threads),
        "--tolerance",
        "0.5%",
        "--seconds",
        19,
    ]
    return mostly("1% was called slower within 20 s", flags.tries, is_slower(20), *command)


def large(flags: argparse.Namespace, folder: Path) -> list[bool]:
    met = []
    for products in (20, 100):
        command = ["record", *chains(folder, (products, 2 * products), flags.threads)]
        words = f"with {products // 4} MiB of weights, twice the time was called slower within 3 s"
        met += mostly(words, flags.tries, is_slower(3), *command)
    return met


def demo(flags: argparse.Namespace, _: Path) -> list[bool]:
    def decides(seconds: float, report: Report) -> bool:
        verdicts = [comparison["total"]["verdict"] for comparison in report["comparisons"]]
        return seconds <= 15 and "undecided" not in verdicts

    return mostly("the demo decided all pairs within 15 s", flags.tries, decides, "demo")


def runtimes(flags: argparse.Namespace, _: Path) -> list[bool]:
    others = [f"runtime={name},python={sys.executable}" for name in ("onnxruntime", "openvino")]
    builds = [word for build in ("default", *others) for word in ("--build", build)]
    met = []
    for name, limit in (("resnet50", 20), ("swin_t", 35)):
        model = real_models.vision(name)
        seconds, report = timed(
            "record", model, *builds, "--threads", flags.threads, "--seconds", 10
        )
        whole = all(build["trials"] >= 8 and build["operators"] for build in report["builds"])
        words = f"{name} on three runtimes took {seconds:.1f} s, limit {limit}"
        met.append(target(words, met=whole and seconds <= limit))
    return met


def main() -> int:
    parts = {part.__name__: part for part in (widths, small, large, demo, runtimes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--beside", type=Path, help="another opscope, to compare widths with")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tries", type=int, default=10)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = [each for name in flags.only or parts for each in parts[name](flags, Path(folder))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
