"""`opscope tune` beside a scripted search, beside NNCF, and beside trying every mix."""

import argparse
import sys
import tempfile
from pathlib import Path

from recording import target
from tuning_every_mix import every_mix
from tuning_minilm import minilm
from tuning_nncf import distilbert, resnet

CHECKS = {check.__name__: check for check in (minilm, distilbert, resnet, every_mix)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CHECKS, nargs="+", default=list(CHECKS))
    met = []
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(target(name, met=CHECKS[name](Path(scratch))))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
