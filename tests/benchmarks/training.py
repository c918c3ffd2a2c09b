"""A training step's time and peak memory over PyTorch's, interleaved in one recording a row."""

import argparse
import sys
from pathlib import Path

from recording import interval, record, target

LIMIT = 1.2
WORKER = f"{sys.executable} {Path(__file__).with_name('pytorch_worker.py')}"
MODELS = {"resnet50": ("ResNet-50", "sgd"), "bert": ("BERT-base", "adam")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", choices=MODELS, nargs="+", default=list(MODELS))
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--channels-last", action="store_true", help="for PyTorch's ResNet-50")
    arguments = parser.parse_args()
    worker = WORKER + (" --channels-last" if arguments.channels_last else "")
    print("| Model | Threads | PyTorch | Opscope | Ratio (95%) | PyTorch's peak | Opscope's peak |")
    print("|---|---|---|---|---|---|---|")
    worst_time = worst_memory = 0.0
    for model in arguments.models:
        name, optimizer = MODELS[model]
        for threads in arguments.threads:
            report = record(
                *(f"zoo:{model}", "--train", "--optimizer", optimizer),
                *("--build", f"pytorch:worker={worker}", "--build", "opscope:default"),
                *("--dim", f"batch={arguments.batch}", "--threads", threads),
                *("--seconds", arguments.seconds),
            )
            peer, ours = report["builds"]
            total = report["comparisons"][0]["total"]
            print(
                f"| {name} | {threads} | {peer['latency_ms']['p50']:.0f} ms "
                f"| {ours['latency_ms']['p50']:.0f} ms | {interval(total)} "
                f"| {peer['peak_bytes'] >> 20} MiB | {ours['peak_bytes'] >> 20} MiB |",
                flush=True,
            )
            worst_time = max(worst_time, total["ratio"])
            worst_memory = max(worst_memory, ours["peak_bytes"] / peer["peak_bytes"])
    print(peer["versions"], ours["versions"])
    met = [
        target(f"time: at worst {worst_time:.3f}, limit {LIMIT}", met=worst_time <= LIMIT),
        target(f"peak memory: at worst {worst_memory:.3f}, limit 1", met=worst_memory <= 1),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
