"""Runs clang-tidy on every source file, and remembers clean results by content.

A folder's batches are checked as one text, so the headers that they share are read once, and two
files that could not share a batch are found. The text is pasted together and not included, since
some checks look at the main file alone.

usage: tidy.py CLANG_TIDY BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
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
# It makes readability-duplicate-include forget the includes of the file before.
BORDER = "#undef OPSCOPE_NEXT_FILE\n"


@dataclass
class Unit:
    """What one run of clang-tidy reads: a source file, or several pasted into `path`."""

    path: Path
    command: list[str]
    files: list[Path] = field(default_factory=list)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(shlex.join(self.command).replace(str(ROOT), "").encode())
        reached = [ROOT / name for name in SETTINGS] + self.files
        for file in reached:
            text = file.read_text()
            digest.update(text.encode())
            headers = [ROOT / name for name in INCLUDE.findall(text)]
            reached += [path for path in headers if path.exists() and path not in reached]
        return digest.hexdigest()

    def paste(self) -> None:
        if self.files != [self.path]:
            self.path.write_text(BORDER.join(file.read_text() for file in self.files))

    def in_own_files(self, output: str) -> str:
        """The output, with each place in the pasted text named by its own file and line."""

        def place(match: re.Match[str]) -> str:
            line = int(match[1])
            for file in self.files:
                if line <= (length := file.read_text().count("\n") + 1):
                    return f"{file}:{line}"
                line -= length
            return match[0]

        return re.sub(rf"{re.escape(str(self.path))}:(\d+)", place, output)


def units_of(build: Path) -> list[Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        words = shlex.split(entry["command"])
        command = [word for word in words[: words.index("-o")] if not word.startswith("--param=")]
        if build / "batches" in path.parents:
            files = [ROOT / name for name in INCLUDE.findall(path.read_text())]
            path = path.with_stem(path.stem.rpartition("_")[0])
            units.setdefault(path, Unit(path, command)).files += files
        elif build not in path.parents:
            units[path] = Unit(path, command, [path])
    return sorted(units.values(), key=lambda unit: -len(unit.files))


@functools.cache
def library_flags(compiler: str) -> list[str]:
    """Clang must read the same standard library as the compiler does."""
    sysroot = subprocess.check_output([compiler, "-print-sysroot"], text=True).strip()
    library = subprocess.check_output([compiler, "-print-libgcc-file-name"], text=True).strip()
    return [
        f"--gcc-install-dir={Path(library).parent}",
        f"--sysroot={sysroot or '/'}",
        f"-idirafter{Path(compiler).parents[1] / 'include'}",
        f"-idirafter{Path(library).parent / 'include'}",  # for omp.h
        "-Wno-unknown-warning-option",
    ]


def main(tidy: str, build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)

    def clean_files(unit: Unit) -> int:
        stamp = cache / unit.fingerprint()
        if not stamp.exists():
            unit.paste()
            flags = unit.command[1:] + library_flags(unit.command[0])
            done = subprocess.run(
                [tidy, "--quiet", unit.path, "--", *flags],
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode != 0:
                print(unit.in_own_files(done.stdout or done.stderr), flush=True)
                return 0
            stamp.touch()
        return len(unit.files)

    units = units_of(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(clean_files, units))
    files = sum(len(unit.files) for unit in units)
    print(f"clang-tidy: {clean} of {files} files are in clean folders")
    return 0 if 0 < clean == files else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])))
