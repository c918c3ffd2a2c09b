"""The wheel of `./dev package wheel`, and pip's build from a clone, each in a fresh environment."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import harness
import pytest

CACHE = Path(os.environ.get("OPSCOPE_CACHE", Path.home() / ".cache/opscope"))
[WHEEL] = (harness.ROOT / "build/packages").glob("*.whl")


def test_it_is_small_and_needs_only_glibc():
    assert re.fullmatch(r"opscope-[\d.]+-py3-none-manylinux_2_\d+_\w+\.whl", WHEEL.name)
    assert WHEEL.stat().st_size < 100e6
    names = zipfile.ZipFile(WHEEL).namelist()
    assert {"opscope/py.typed", "opscope/libraries.txt"} <= set(names)
    assert [name for name in names if re.search("Qt|libcu|-cuda", name)] == []


@pytest.mark.parametrize("source", ["wheel", "clone"])
def test_it_runs_the_readme_and_the_demo_with_the_sources_gone(source, tmp_path):
    wanted = WHEEL
    if source == "clone":
        subprocess.run(["git", "clone", "-q", harness.ROOT, tmp_path / "clone"], check=True)
        wanted = f"git+file://{tmp_path}/clone"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    programs = tmp_path / "env/bin"
    strict = "--config-settings=cmake.define.OPSCOPE_WERROR=ON"  # as the cached compilations were
    subprocess.run([programs / "pip", "install", "-q", strict, wanted], check=True)
    shutil.rmtree(tmp_path / "clone", ignore_errors=True)

    def run(*command):
        """With the checkout and the libraries' environment out of sight."""
        hide = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
        return subprocess.run(
            ["unshare", "-rm", "sh", "-c", hide, harness.ROOT, CACHE, *command],
            env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "BROWSER": "true"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    [program] = tmp_path.glob("env/lib/*/site-packages/opscope/bin/opscope")
    outside = [
        line.split()[0] for line in run("ldd", program).splitlines() if str(tmp_path) not in line
    ]
    assert [
        name for name in outside if not re.search(r"linux|^lib(c|m|dl|rt|pthread)\.so", name)
    ] == []
    example = re.search("```python\n(.*?)```", (harness.ROOT / "README.md").read_text(), re.DOTALL)
    assert re.search("faster|slower|same|undecided", run(programs / "python", "-c", example[1]))
    assert "shifted" in run(programs / "opscope", "demo", "--seconds=1")
    run(programs / "opscope", "view", tmp_path / ".cache/opscope/demo.opscope")
    assert (tmp_path / ".cache/opscope/view-demo.html").exists()
