"""A program that is run in a stranger's folder loads no library from there."""

import subprocess

import harness


def test_no_search_path_is_empty_or_relative():
    build = harness.OPSCOPE.parents[1]
    entries = []
    for file in [*build.glob("bin/opscope*"), *build.glob("lib/libopscope-cuda.so")]:
        headers = subprocess.run(["objdump", "-p", file], capture_output=True, text=True).stdout
        for words in map(str.split, headers.splitlines()):
            if words[:1] in (["RPATH"], ["RUNPATH"]):
                entries += words[1].split(":")
    assert entries
    assert [entry for entry in entries if not entry.startswith(("/", "$ORIGIN"))] == []
