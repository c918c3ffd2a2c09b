"""SmolLM2-135M's times for each token over onnxruntime-genai's, interleaved in recordings."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from recording import interval, record, target

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKER = f"{sys.executable} {Path(__file__).with_name('genai_worker.py')}"
CACHE = Path(os.environ.get("OPSCOPE_CACHE", Path.home() / ".cache/opscope")) / "models"
# The most of the peer's time, for the first token and for each later one.
LIMITS = {"int4": (0.7, 0.75), "fp32": (0.85, 1.0)}
PHASES = ("the first token", "each token")


def exported(precision: str, folder: Path) -> Path:
    model = folder / f"smol-{precision}"
    if not (model / "genai_config.json").exists():
        from huggingface_hub import snapshot_download

        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        places = ["-i", snapshot_download(REPOSITORY), "-o", str(model), "-c", str(folder / "tmp")]
        subprocess.run([*builder, "-p", precision, *places], check=True, capture_output=True)
    return model


def allowed_bytes(model: Path, build: dict[str, Any]) -> float:
    weights = (model / "model.onnx.data").stat().st_size
    return float(1.2 * (weights + build["generation"]["cache_bytes"]) + 60e6)


def compare(model: Path, precision: str, threads: int, arguments: argparse.Namespace) -> list[bool]:
    report = record(
        *(model, "--generate", arguments.tokens, "--threads", threads, "--latency-only"),
        *("--build", f"genai:worker={WORKER}", "--build", "opscope:default"),
        *("--seconds", arguments.seconds),
    )
    peer, ours = (build["generation"] for build in report["builds"])
    phases = report["comparisons"][0]["phases"]
    name = f"{precision}, {threads} thread{'s' * (threads > 1)}"
    rate = (model / "model.onnx.data").stat().st_size / ours["per_token_ms"] / 1e6
    print(f"{name}: Opscope reads its weights at {rate:.1f} GB/s")
    met = [
        target(
            f"{name}, {what}: {ours[key]:.2f} ms against {peer[key]:.2f} ms, {interval(phase)}, "
            f"limit {limit}",
            met=phase["ratio"] <= limit,
        )
        for what, key, phase, limit in zip(
            PHASES, ("first_token_ms", "per_token_ms"), phases, LIMITS[precision], strict=True
        )
    ]
    peak, allowed = report["builds"][1]["peak_bytes"], allowed_bytes(model, report["builds"][1])
    words = f"{name}, peak memory: {peak / 1e6:.0f} MB, limit {allowed / 1e6:.0f} MB"
    return [*met, target(words, met=peak <= allowed)]


def far_position(model: Path, position: int) -> bool:
    """What a token costs more at that position than at 128, against reading the longer cache."""
    report = record(
        *(model, "--generate", 16, "--prompt-tokens", f"128,{position}"),
        *("--threads", 1, "--seconds", 5),
    )
    near, far = (build["generation"] for build in report["builds"])
    more_ms = far["per_token_ms"] - near["per_token_ms"]
    ceiling = report["builds"][0]["figures"]["peak_bytes_per_s"]
    explained_ms = (far["cache_bytes"] - near["cache_bytes"]) / ceiling * 1e3
    print(
        f"Decoding at position 128 uses {near['bandwidth_share']:.0%} of {ceiling / 1e9:.1f} GB/s"
    )
    words = (
        f"position {position} costs {more_ms:.2f} ms more; its cache explains {explained_ms:.2f} ms"
    )
    return target(words + ", limit 1.15 times that", met=more_ms <= 1.15 * explained_ms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", choices=LIMITS, nargs="*", default=list(LIMITS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--models", type=Path, default=CACHE, help="where the exports are kept")
    parser.add_argument("--far", type=int, default=4096, help="the far position; 0 for none")
    arguments = parser.parse_args()
    met = []
    for precision in arguments.precisions:
        model = exported(precision, arguments.models)
        for threads in arguments.threads:
            met += compare(model, precision, threads, arguments)
    if arguments.far:
        met.append(far_position(exported("int4", arguments.models), arguments.far))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
