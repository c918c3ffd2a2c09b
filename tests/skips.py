"""A pytest plugin: a test may skip only for a reason that holds on this machine."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import harness
import pytest


def fails(*command):
    return not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode


def cache_has(entry):
    """Whether the build found it, by CMake's own record."""
    lines = (harness.OPSCOPE.parents[1] / "CMakeCache.txt").read_text().splitlines()
    return any(line.startswith(entry) and not line.endswith("NOTFOUND") for line in lines)


# By words of the reason, what the machine must lack.
EXPECTED = {
    "OPSCOPE_SLOW": lambda: "OPSCOPE_SLOW" not in os.environ,
    "OPSCOPE_DATA": lambda: not harness.PUBLIC_DATA.exists(),
    "the public data is absent": lambda: not harness.PUBLIC_DATA.exists(),
    "needs user namespaces": lambda: fails("unshare", "-rm", "mount", "-t", "tmpfs", "x", "/tmp"),
    "the system's locales": lambda: not Path("/usr/share/i18n/locales/de_DE").exists(),
    "needs oneDNN on x86": lambda: platform.machine() != "x86_64" or not cache_has("dnnl_DIR"),
    "int8 is no faster": lambda: "vnni" not in Path("/proc/cpuinfo").read_text(),
    "cuDNN were not found": lambda: not cache_has("CUDNN_LIBRARY"),
    "needs a package with CUDA": lambda: (
        not cache_has("CUDNN_LIBRARY") or Path("/proc/driver/nvidia").exists()
    ),
    "this machine has a driver": Path("/proc/driver/nvidia").exists,
    "the system has no CMake": lambda: not Path("/usr/bin/cmake").exists(),
} | {
    f"needs {program}": lambda program=program: not shutil.which(program)
    for program in ("groff", "fish", "zsh")
}


def fail_if_unexpected(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(words in reason and lacks() for words, lacks in EXPECTED.items()):
            report.outcome = "failed"
            report.longrepr = f"{reason}, which tests/skips.py does not expect on this machine"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_unexpected((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_unexpected((yield))
