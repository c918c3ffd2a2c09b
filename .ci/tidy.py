"""Runs clang-tidy on every source file, and remembers clean results by content.

usage: tidy.py CLANG_TIDY BUILD_FOLDER CACHE_FOLDER
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# What decides a result beside a file's own text, its headers and its flags.
SETTINGS = [
    ".ci/requirements.txt",
    ".ci/tidy.py",
    ".clang-tidy",
    "engine/formats/onnx_schema.proto",
    "environment.yml",
]


def with_headers(source: Path) -> list[Path]:
    files = [source]
    for file in files:
        for name in INCLUDE.findall(file.read_text()):
            if (ROOT / name).exists() and ROOT / name not in files:
                files.append(ROOT / name)
    return files


def fingerprint(source: Path, command: str) -> str:
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for file in [ROOT / name for name in SETTINGS] + with_headers(source):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main(tidy: str, build: Path, cache: Path) -> int:
    commands = {
        Path(entry["file"]).resolve(): entry["command"]
        for entry in json.loads((build / "compile_commands.json").read_text())
    }
    sources = [source for source in commands if build not in source.parents]
    cache.mkdir(parents=True, exist_ok=True)

    def is_clean(source: Path) -> bool:
        stamp = cache / fingerprint(source, commands[source])
        if stamp.exists():
            return True
        compiler = commands[source].split()[0]
        # Clang must read the same standard library as the compiler does.
        sysroot = subprocess.check_output([compiler, "-print-sysroot"], text=True).strip()
        library = subprocess.check_output([compiler, "-print-libgcc-file-name"], text=True)
        flags = [
            f"--gcc-install-dir={Path(library.strip()).parent}",
            f"--sysroot={sysroot or '/'}",
            f"-idirafter{Path(compiler).parents[1] / 'include'}",
            f"-idirafter{Path(library.strip()).parent / 'include'}",  # for omp.h
            "-Wno-unknown-warning-option",
        ]
        done = subprocess.run(
            [tidy, "--quiet", f"-p={build}", *(f"--extra-arg={flag}" for flag in flags), source],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if 0 < clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])))
