"""The engine's latency over ONNX Runtime's, interleaved in one recording for each row."""

import argparse
import sys
from pathlib import Path

import real_models
from recording import interval, record, target

LIMIT = 1.25


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    worker = f'"{sys.executable}" "{Path(__file__).with_name("onnxruntime_worker.py")}"'
    models: dict[str, list[object]] = {
        "ResNet-50": [real_models.vision("resnet50")],
        "BERT-base": [real_models.bert(), "--dim", "sequence=128"],
        "MobileNetV2": [real_models.vision("mobilenet_v2")],
        "all-MiniLM-L6-v2": [real_models.minilm(), "--dim", "sequence_length=128"],
    }
    print("| Model | Threads | ONNX Runtime | Opscope | Ratio (95%) | Peak memory ratio |")
    print("|---|---|---|---|---|---|")
    worst = 0.0
    for name, model in models.items():
        for threads in (1, 2):
            builds = ["--build", f"peer:worker={worker}", "--build", "opscope:default"]
            report = record(*model, *builds, "--threads", threads, "--seconds", seconds)
            peer, ours = report["builds"]
            total = report["comparisons"][0]["total"]
            print(
                f"| {name} | {threads} | {peer['latency_ms']['p50']:.1f} ms "
                f"| {ours['latency_ms']['p50']:.1f} ms | {interval(total)} "
                f"| {ours['peak_bytes'] / peer['peak_bytes']:.2f} |",
                flush=True,
            )
            if name in ("ResNet-50", "BERT-base"):
                worst = max(worst, total["ratio"])
    print(peer["versions"], ours["versions"])
    met = target(
        f"ResNet-50 and BERT-base: at worst {worst:.3f}, limit {LIMIT}", met=worst <= LIMIT
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
