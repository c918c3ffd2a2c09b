"""Only a build's keys and the machine decide its threads."""

import os
import shutil
import subprocess
import sys

import harness
import numpy as np
import pytest
from harness import opscope
from onnx import helper

CPUS = sorted(os.sched_getaffinity(0))
needs_two = pytest.mark.skipif(CPUS[:2] != [0, 1], reason="needs processors 0 and 1")
SETTINGS = [
    {"OMP_PROC_BIND": "close", "OMP_PLACES": "{0}"},
    {"GOMP_CPU_AFFINITY": "0"},
    {"KMP_AFFINITY": "explicit,proclist=[0]", "KMP_HW_SUBSET": "1c,1t"},
    {"OMP_THREAD_LIMIT": "1"},
    {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_MAX_ACTIVE_LEVELS": "0"},
]


@pytest.fixture
def wide(tmp_path):
    """A product that is large enough for OpenBLAS to share among its threads."""
    weights = np.random.default_rng(0).normal(size=(384, 384)).astype(np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return harness.save_model(tmp_path / "m.onnx", nodes, [384, 384], {"w": weights})


def counts(model, *builds, **options):
    flags = [f"--build={build}" for build in builds]
    profile = model.with_suffix(".opscope")
    opscope("record", model, *flags, "--seconds", 0.01, "--force", "-o", profile, **options)
    return [int(build["options"]["threads"]) for build in harness.report(profile)["builds"]]


@needs_two
@pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)
def test_the_shell_does_not_change_a_build(settings, wide, tmp_path):
    env = settings | {"HWLOC_SYNTHETIC": "core:2 pu:1"}
    assert counts(wide, "cpus=0-1,backend=openblas", env=env) == [2]
    inputs = {"x": np.ones((384, 384), np.float32)}
    outputs = harness.run(wide, inputs, tmp_path, "--build=backend=openblas,threads=2", env=env)
    assert harness.relative_error(outputs, harness.oracle(wide, inputs)) < 1e-5


def test_no_worker_inherits_the_settings(wide, tmp_path):
    env = {name: value for settings in SETTINGS for name, value in settings.items()}
    script = f"env > {tmp_path / 'seen'}; exec {harness.OPSCOPE} worker"
    counts(wide, f"other:worker=sh -c '{script}'", env=env | {"OMPHALOS": "kept"})
    names = {line.split("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    assert "OMPHALOS" in names
    assert names & env.keys() == set()


@needs_two
def test_the_default_counts_cores(wide):
    other = f"cpus=0-1,runtime=onnxruntime,python={sys.executable}"
    builds = ("cpus=0-1", "cpus=0-1,threads=all", "cpus=0-1,threads=2", other)
    assert counts(wide, *builds, env={"HWLOC_SYNTHETIC": "core:1 pu:2"}) == [1, 1, 2, 1]


@needs_two
@pytest.mark.parametrize(("quota", "threads"), [(50_000, 1), (190_000, 1), (200_000, 2)])
def test_the_default_stays_within_a_quota(quota, threads, wide):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode != 0:
        pytest.skip("needs user namespaces, to show the program another control group")
    script = f"""mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && mkdir cpu &&
        echo {quota} 100000 > cpu.max && cp cpu.max cpu) && exec "$@" """
    prefix = [*private, "sh", "-c", script, "sh"]
    env = {"HWLOC_SYNTHETIC": "core:2 pu:1"}
    assert counts(wide, "cpus=0-1", prefix=prefix, env=env) == [threads]
