"""What the benchmarks share: recording with the built program, and judging targets."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

BIN = Path(__file__).parents[2] / "build/bin"


def record(*arguments: object) -> dict[str, Any]:
    """Records with these arguments, and returns the report."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "bench.opscope"
        opscope("record", *arguments, "-o", profile)
        report: dict[str, Any] = json.loads(opscope("compare", profile, "--format", "json"))
        return report


def opscope(*arguments: object) -> str:
    command = [str(word) for word in (BIN / "opscope", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def interval(change: dict[str, Any]) -> str:
    return f"{change['ratio']:.3f} ({change['low']:.3f}–{change['high']:.3f})"


def target(description: str, *, met: bool) -> bool:
    print(f"{'met' if met else 'MISSED':>6}: {description}", flush=True)
    return met
