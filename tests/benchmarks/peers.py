"""The engine's latency over another runtime's, interleaved in one recording for each row."""

import argparse
import sys

import real_models
from recording import interval, record, target

LIMIT = 1.25
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--peer", choices=PEERS, default="onnxruntime")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    peer_build = f"peer:runtime={arguments.peer},python={sys.executable}"
    models: dict[str, list[object]] = {
        "ResNet-50": [real_models.vision("resnet50")],
        "BERT-base": [real_models.bert(), "--dim", "sequence=128"],
        "MobileNetV2": [real_models.vision("mobilenet_v2")],
        "all-MiniLM-L6-v2": [real_models.minilm(), "--dim", "sequence_length=128"],
    }
    print(
        f"| Model | Threads | {PEERS[arguments.peer]} | Opscope | Ratio (95%) | Peak memory ratio |"
    )
    print("|---|---|---|---|---|---|")
    worst = 0.0
    for name, model in models.items():
        for threads in (1, 2):
            builds = ["--build", peer_build, "--build", "opscope:default"]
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
