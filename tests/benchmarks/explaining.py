"""Does `opscope explain` name exactly the planted nodes, and how long does it take?"""

import sys
import tempfile
import time
from pathlib import Path

import harness
from regressions import KINDS, plant

SIZES = (100, 400, 800, 1500)


def main() -> None:
    right, longest = 0, 0.0
    cases = [(kind, size) for size in SIZES for kind in KINDS]
    chosen = [int(word) for word in sys.argv[1:]] or range(len(cases))
    for seed in chosen:
        kind, size = cases[seed]
        with tempfile.TemporaryDirectory() as name:
            profile = Path(name) / "explained.opscope"
            planted = plant(Path(name), kind, size, seed)
            start = time.monotonic()
            harness.opscope("explain", *planted.words, "-o", profile)
            seconds = time.monotonic() - start
            [comparison] = harness.report(profile)["comparisons"]
        causes = [cause for cause in comparison["causes"] if cause["verdict"] == "cause"]
        exact = sorted(sorted(cause["nodes"]) for cause in causes) == sorted(
            map(sorted, planted.causes)
        )
        right, longest = right + exact, max(longest, seconds)
        print(
            f"{kind:10}{size:5} nodes  {comparison['total']['ratio']:.3f}x  {seconds:5.1f} s  "
            f"{'exact' if exact else 'WRONG'}  {[(c['nodes'][:2], c['reason']) for c in causes]}",
            flush=True,
        )
    print(f"{right} of {len(chosen)} exact; the longest took {longest:.0f} s")
    sys.exit(right < 0.9 * len(chosen) or longest > 60)


if __name__ == "__main__":
    main()
