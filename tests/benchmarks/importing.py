"""The speed and the memory of `opscope import`, on made-up PyTorch traces of two sizes."""

import argparse
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OPSCOPE = Path(__file__).parents[2] / "build/bin/opscope"
CALLS_IN_STEP = 250
LEAST_EVENTS_A_SECOND = 500_000
MOST_PEAK_BYTES = 10**9
MOST_BYTES_AN_EVENT = 60


def microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


def event(category: str, name: str, place: str, start: int, length: int, args: str) -> str:
    return (
        f'{{"ph": "X", "cat": "{category}", "name": "{name}", {place}, '
        f'"ts": {microseconds(start)}, "dur": {microseconds(length)}, "args": {{{args}}}}},\n'
    )


def write_trace(path: Path, events: int) -> None:
    """As PyTorch does, it lists all operators first, and then all launches and kernels."""
    thread, stream = '"pid": 4242, "tid": 4242', '"pid": 0, "tid": 7'
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for of_device in (False, True):
            dice = random.Random(0)
            now = 2_204_338_329_503_303
            for step in range(events // (4 * CALLS_IN_STEP)):
                lines, begun = [], now
                for layer in range(CALLS_IN_STEP):
                    length, call = 20_000 + dice.getrandbits(14), step * CALLS_IN_STEP + layer + 1
                    if of_device:
                        args = f'"External id": {call}, "correlation": {call}'
                        lines.append(
                            event(
                                "cuda_runtime", "cudaLaunchKernel", thread, now + 5000, 4321, args
                            )
                        )
                        name = (
                            f"sm80_xmma_gemm_f16f16_f16f32_tn_n_tilesize128x{layer % 16}x32_kernel"
                        )
                        args += (
                            ', "device": 0, "stream": 7, "registers per thread": 168, '
                            f'"shared memory": 49152, "grid": [{layer}, 1, 1], "block": [128, 1, 1]'
                        )
                        lines.append(event("kernel", name, stream, now + 30_000, length // 2, args))
                    else:
                        args = (
                            f'"External id": {call}, "Input type": ["float", "float"], '
                            f'"Input Dims": [[8, 128, 768], [{layer + 1}, 768]]'
                        )
                        lines.append(event("cpu_op", "aten::linear", thread, now, length, args))
                        lines.append(event("cpu_op", "aten::addmm", thread, now + 999, 9876, args))
                    now += length + 1500
                if not of_device:
                    name = f"ProfilerStep#{step}"
                    lines.append(event("user_annotation", name, thread, begun, now - begun, ""))
                file.writelines(lines)
        file.write('{"ph": "M", "name": "process_name", "pid": 4242, "args": {"name": "python"}}]}')


def measure(folder: Path, events: int, gzipped: bool) -> bool:
    trace, profile = folder / "trace.json", folder / "trace.opscope"
    write_trace(trace, events)
    if gzipped:
        with trace.open("rb") as plain, gzip.open(folder / "trace.gz", "wb", 1) as packed:
            shutil.copyfileobj(plain, packed)
        trace = folder / "trace.gz"
    started = time.perf_counter()
    command = [str(OPSCOPE), "import", str(trace), "-o", str(profile), "--force"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    rate, peak, size = events / seconds, usage.ru_maxrss * 1024, profile.stat().st_size / events
    print(
        f"{events:>11,} events, {trace.stat().st_size / 1e6:5.0f} MB"
        f"{' gzipped' * gzipped}: {seconds:5.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of processor time), "
        f"{rate:,.0f} events a second, peak memory {peak / 1e6:.0f} MB, {size:.1f} bytes an event",
        flush=True,
    )
    return rate >= LEAST_EVENTS_A_SECOND and peak < MOST_PEAK_BYTES and size <= MOST_BYTES_AN_EVENT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000, help="in the larger trace")
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        cases = [(events // 10, True), (events // 10, False), (events, False)]
        met = [measure(Path(folder), *case) for case in cases]
    if not all(met):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
