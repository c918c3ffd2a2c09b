"""Copies the program into the Python package, with every library that it needs but glibc's.

usage: bundle_wheel.py PROGRAM PACKAGE_FOLDER STRIP [CONDA_ENVIRONMENT]
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl))\.so")


def output_of(*command: "str | Path") -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def soname(path: "str | Path") -> str:
    return output_of("patchelf", "--print-soname", path).strip() or Path(path).name


def copy(source: Path, target: Path, search_path: str, sonames: dict[str, str]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
    subprocess.run([sys.argv[3], "--strip-unneeded", target], check=True)
    for needed in output_of("patchelf", "--print-needed", target).splitlines():
        name = soname(needed) if "/" in needed else sonames.get(needed, needed)
        if name != needed:
            output_of("patchelf", "--replace-needed", needed, name, target)
    # An RPATH, which LD_LIBRARY_PATH cannot override.
    output_of("patchelf", "--force-rpath", "--set-rpath", search_path, target)


def notice(environment: Path, names: set[str]) -> str:
    """Whoever passes the wheel on must know whose work is in it."""
    lines = ["Libraries in this package, from conda-forge, with their versions and licences:", ""]
    for path in sorted(environment.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        if any(f"lib/{name}" in record["files"] for name in names):
            lines.append(f"{record['name']} {record['version']}: {record['license']}")
    return "\n".join(lines) + "\n"


def main() -> None:
    program, package = Path(sys.argv[1]), Path(sys.argv[2])
    found = re.findall(r"^\s*(?:\S+ => )?(/.*) \(0x", output_of("ldd", program), re.MULTILINE)
    libraries = {soname(path): Path(path) for path in found if not GLIBC.match(Path(path).name)}
    # A library may be asked for by a link's name, as libgomp is, or by its path, as SQLite is.
    sonames = {path.name: name for name, path in libraries.items()}
    copy(program, package / "bin/opscope", "$ORIGIN/../lib", sonames)
    for name, path in libraries.items():
        copy(path, package / "lib" / name, "$ORIGIN", sonames)
    if any(sys.argv[4:]):
        (package / "libraries.txt").write_text(notice(Path(sys.argv[4]), set(libraries)))


if __name__ == "__main__":
    main()
