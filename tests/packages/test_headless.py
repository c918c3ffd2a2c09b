"""The headless archive, on machines that have nothing else, or have CUDA somewhere else."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import pytest


@pytest.fixture(scope="module")
def packed():
    (path,) = (harness.ROOT / "build/packages").glob("*-headless-*.tar.xz")
    return path


@pytest.fixture(scope="module")
def root(packed, tmp_path_factory):
    """A file system with the archive in /opscope, and of this machine only the C library."""
    folder = tmp_path_factory.mktemp("root")
    for name in ("opscope", "proc", "sys", "dev", "tmp"):
        (folder / name).mkdir()
    unpack = ["tar", "-xf", packed, "--strip-components=1", "-C", folder / "opscope"]
    subprocess.run(unpack, check=True)
    linked = subprocess.check_output(["ldd", folder / "opscope/bin/opscope"], text=True)
    for library in re.findall(r"(/\S+) \(0x", linked):
        if not library.startswith(str(folder)):
            assert re.match(r"(ld-linux.*|lib(c|m|dl|rt|pthread))\.so", Path(library).name)
            (folder / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, folder / library[1:])
    return folder


def unshared(script, *arguments, status=0, **env):
    command = ["unshare", "-rm", "sh", "-ec", script, "sh", *map(str, arguments)]
    env = {"PATH": "/usr/sbin:/usr/bin:/bin"} | env
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == status, done.stderr
    return done


def test_it_is_small_and_has_no_window(packed, root):
    assert packed.stat().st_size < 40 << 20
    assert not list(root.rglob("*Qt*"))
    assert "onednn" in (root / "opscope/share/doc/opscope/libraries.txt").read_text()


def test_it_records_with_nothing_but_the_c_library(root):
    enter = 'for name in proc sys dev; do mount --rbind /$name "$1/$name"; done; exec chroot "$@"'
    program = (enter, root, "/opscope/bin/opscope")
    builds = ("--build", "default", "--build", "quant=shifted,backend=openblas")
    unshared(*program, "record", "zoo:mobilenet0_25", *builds, "--seconds", 0.1, "-o", "/p")
    report = json.loads(unshared(*program, "compare", "/p", "--format", "json").stdout)
    assert [build["trials"] >= 8 for build in report["builds"]] == [True, True]
    assert report["comparisons"][0]["outputs"][0]["sqnr_db"] > 10


@pytest.mark.parametrize("place", ["nowhere", "toolkit", "pip"])
def test_it_finds_cuda(place, root, tmp_path):
    """This machine's libraries are hidden, and come back in another layout."""
    if not (root / "opscope/lib/libopscope-cuda.so").exists() or Path("/dev/nvidiactl").exists():
        pytest.skip("needs a package with CUDA, on a machine without a GPU")
    built = subprocess.check_output(
        ["ldd", harness.ROOT / "build/lib/libopscope-cuda.so"], text=True
    )
    found = re.findall(r"(libcu(?:da|blas|dnn)\S*) => (\S+)", built)
    moves = []
    for name, path in found:
        package = "cudnn" if "cudnn" in name else "cu13"
        folder = {"toolkit": "cuda/lib64", "pip": f"packages é/nvidia/{package}/lib"}.get(place, "")
        # cuDNN loads its parts from its own folder.
        for part in Path(path).resolve().parent.glob(name.replace("libcudnn", "libcudnn*")):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / part.name).touch()
            moves += [part, tmp_path / folder / part.name]
    script = """program=$1; shift
        while [ $# -gt 0 ]; do mount --bind "$1" "$2"; mount --bind /dev/null "$1"; shift 2; done
        exec "$program" info --format json"""
    done = unshared(
        script,
        root / "opscope/bin/opscope",
        *moves,
        CUDA_HOME=str(tmp_path / "cuda"),
        PYTHONPATH=str(tmp_path / "packages é"),
        PATH=os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin"]),
    )
    missing = "libcudart.so.13.*pip install" if place == "nowhere" else "NVIDIA driver"
    assert re.search(missing, json.loads(done.stdout)["gpu"]["unavailable"])
