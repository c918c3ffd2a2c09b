"""`cmake --install` from a clone of the last commit, which is removed before the programs run."""

import json
import os
import re
import shutil
import subprocess

import harness
import pytest


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def prefixes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    clone, whole, headless = folder / "clone", folder / "whole é", folder / "headless"
    call("git", "clone", harness.ROOT.as_uri(), clone)
    call(clone / "dev", "build")
    cmake = re.search(
        "^CMAKE_COMMAND:INTERNAL=(.*)", (clone / "build/CMakeCache.txt").read_text(), re.M
    )[1]
    call(cmake, "--install", clone / "build", "--prefix", whole)

    without_qt = ("-DOPSCOPE_GUI=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_Qt6=ON")
    options = {"env": os.environ | {"CCACHE_BASEDIR": str(clone)}}
    call(cmake, clone / "build", *without_qt, **options)
    call(cmake, "--build", clone / "build", **options)
    call(cmake, "--install", clone / "build", "--prefix", headless)
    shutil.rmtree(clone)
    return whole, headless


def record_and_compare(prefix, model, profile):
    builds = ("--build", "index=32", "--build", "index=64")
    call(prefix / "bin/opscope", "record", model, *builds, "--seconds", 0.1, "-o", profile)
    result = json.loads(call(prefix / "bin/opscope", "compare", profile, "--format", "json"))
    assert result["comparisons"][0]["outputs"][0]["max_abs"] == 0


def test_it_records_compares_and_shows(prefixes, model, tmp_path):
    whole, _ = prefixes
    record_and_compare(whole, model, tmp_path / "p")
    call(whole / "bin/opscope", "view", tmp_path / "p", "--screenshot", tmp_path / "p.png")
    assert (tmp_path / "p.png").stat().st_size > 20_000


def test_a_headless_build_needs_no_qt(prefixes, model, tmp_path):
    _, headless = prefixes
    record_and_compare(headless, model, tmp_path / "p")
    assert [path.name for path in (headless / "bin").iterdir()] == ["opscope"]
    assert "Qt" not in call("ldd", headless / "bin/opscope")
