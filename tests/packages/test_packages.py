"""What `./dev package` made, unpacked elsewhere, with the checkout and its caches out of sight."""

import json
import os
import subprocess
from pathlib import Path

import harness
import pytest

PACKAGES = harness.ROOT / "build/packages"
HIDE = 'mount -t tmpfs gone "$1" && mount -t tmpfs gone "$2" && shift 2 && exec "$@"'


@pytest.fixture(scope="module", params=["archive", "deb"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked é, 1")
    if request.param == "deb":
        (package,) = PACKAGES.glob("*.deb")
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    else:
        (package,) = PACKAGES.glob("*.tar.gz")
        subprocess.run(["tar", "-xf", package, "-C", folder], check=True)
    (top,) = folder.iterdir()
    return top


def alone(folder, *command, status=0):
    hidden = (harness.ROOT, os.environ["OPSCOPE_CACHE"])
    login = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), str(folder))
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", HIDE, "sh", *hidden, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=login | {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
    )
    assert done.returncode == status, done.stderr
    return done


def test_it_records_compares_and_shows(prefix, model, tmp_path):
    alone(tmp_path, "test", "-e", harness.ROOT / "dev", status=1)
    program = tmp_path / "opscope"
    program.symlink_to(prefix / "bin/opscope")
    builds = ("--build", "default", "--build", "quant=shifted,backend=openblas")
    alone(tmp_path, program, "record", model, *builds, "--seconds", 0.1, "-o", "p")
    result = json.loads(alone(tmp_path, program, "compare", "p", "--format", "json").stdout)
    assert result["comparisons"][0]["outputs"][0]["sqnr_db"] > 25
    assert "index-width" in alone(tmp_path, program, "study").stdout
    for name, display in (("offscreen.png", ()), ("x11.png", ("xvfb-run", "-a"))):
        if not display or Path("/usr/bin/xvfb-run").exists():
            done = alone(tmp_path, *display, program, "view", "p", "--screenshot", name)
            assert done.stderr == ""
            assert (tmp_path / name).stat().st_size > 20_000


def test_it_holds_what_a_desktop_and_a_shell_need(prefix):
    for pattern in (
        "applications/opscope.desktop",
        "bash-completion/completions/opscope",
        "doc/opscope/docs/commands.md",
        "fish/vendor_completions.d/opscope.fish",
        "icons/hicolor/scalable/apps/opscope.svg",
        "man/man1/opscope.1*",
        "mime/packages/opscope.xml",
        "opscope/studies/index-width.json",
        "opscope/workers/onnxruntime_worker.py",
        "zsh/vendor-completions/_opscope",
    ):
        (path,) = (prefix / "share").glob(pattern)
        assert path.stat().st_size > 0


def test_the_cuda_library_is_found_beside_it(prefix, model, tmp_path):
    if not (prefix / "lib/libopscope-cuda.so").exists() or Path("/dev/nvidiactl").exists():
        pytest.skip("needs a package with CUDA, on a machine without a GPU")
    run = ("run", model, "--build", "backend=cuda", "--save", "out")
    assert "no NVIDIA driver" in alone(tmp_path, prefix / "bin/opscope", *run, status=4).stderr
