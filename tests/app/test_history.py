"""`opscope history`, and what a profile says of its origin."""

import json
import random
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import error_of, opscope, query
from test_released import assert_kept

HISTORIES = Path(__file__).with_name("histories")
ODD = "<script>'\"; DROP TABLE entry; --|@all"


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    model = harness.small_model(folder / "m.onnx", names=(ODD, "relu", "second"))
    np.save(folder / "x.npy", np.ones((4, 32), np.float32))
    flags = ("--build", "base:", "--build", "change:", "--threads", 1, "--data", folder / "x.npy")
    origin = ("--commit", "abc", "--label", ODD)
    opscope("record", model, *flags, *origin, "--seconds", 0.05, "-o", folder / "p.opscope")
    return folder / "p.opscope"


def with_ratio(profile, path, ratio):
    """A copy with exact times, in which the first operator makes the change that much slower."""
    shutil.copy(profile, path)
    factor = f"iif(build_id = 2, {ratio}, 1)"
    query(path, f"UPDATE run SET latency_ns = round(1e6 * {factor})")
    query(
        path,
        f"UPDATE operator_time SET median_ns = round(5e5 + (op_id = 0) * 1e6 * ({factor} - 1))",
    )
    query(path, "UPDATE trial SET peak_bytes = 1e8")
    return path


def shown(store, *flags):
    return json.loads(opscope("history", "show", store, "--format", "json", *flags).stdout)


def test_a_profile_says_what_was_measured(profile):
    report = harness.report(profile)
    (recording,) = report["recordings"]
    assert (recording["commit"], recording["label"]) == ("abc", ODD)
    version = f"opscope {recording['opscope']} ({recording['opscope_commit']})\n"
    assert opscope("--version").stdout == version
    if (harness.ROOT / ".git").exists():
        commit = recording["opscope_commit"].removesuffix("-dirty")
        subprocess.run(["git", "-C", harness.ROOT, "cat-file", "-e", commit], check=True)
    hashes = [recording["data_hash"], report["cases"][0]["inputs_hash"]]
    hashes += [build["model_hash"] for build in report["builds"]]
    assert all(re.fullmatch("[0-9a-f]{32}", text) for text in hashes)
    assert len(set(hashes)) == 3
    assert report["cases"][0]["machine"] == recording["machine"]


def test_ten_changes_that_pass_the_gate_and_one_that_fails_it(profile, tmp_path):
    store = tmp_path / "h.history"
    ratios = [1] * 3 + [1.005] * 10 + [1] * 3 + [1.04, 1]
    for number, ratio in enumerate(ratios):
        file = with_ratio(profile, tmp_path / "next.opscope", ratio)
        opscope("history", "add", store, file, "--commit", f"abc{number}")
    result = shown(store)
    drift, step = result["findings"]
    assert (drift["kind"], drift["commit"], drift["last_commit"]) == ("drift", "abc3", "abc12")
    assert drift["ratio"] == pytest.approx(1.005**10)
    assert (step["kind"], step["commit"], step["after"]) == ("step", "abc16", "abc15")
    assert [(op["name"], op["change_ms"]) for op in step["ops"]] == [(ODD, pytest.approx(0.04))]
    assert result["series"][0]["courses"][0]["levels"][-1] == pytest.approx(np.prod(ratios))

    text = opscope("history", "show", store, "--fail-recent", 2, status=1).stdout
    assert text.startswith("2 regressions in 18 commits.")
    assert "abc3 to abc12 (10 commits)" in text
    assert max(map(len, text.splitlines())) <= 100
    assert "40.0 µs more" in " ".join(text.split("abc16")[1].split())
    opscope("history", "show", store, "--fail-recent", 1)
    assert shown(store, "--tolerance", "30%")["findings"] == []

    opscope("history", "show", store, "-o", tmp_path / "page.html")
    page, tags, words = HTMLParser(), [], []
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = words.append
    page.feed((tmp_path / "page.html").read_text())
    assert "script" not in dict(tags)
    assert ODD in "".join(words)
    links = {attributes["href"] for tag, attributes in tags if tag == "a"} - {"#none"}
    assert links == {"#" + attributes["id"] for _, attributes in tags if "id" in attributes}
    assert len(links) == 18
    markdown = opscope("history", "show", store, "--format", "markdown").stdout
    assert "<script>" not in markdown
    assert "@all" not in markdown

    opscope("history", "get", store, "--commit", "abc16", "-o", tmp_path / "back.opscope")
    back = harness.report(tmp_path / "back.opscope")["comparisons"][0]
    assert back["total"]["ratio"] == pytest.approx(1.04)
    opscope("history", "remove", store, "--commit", "abc16")
    assert [finding["kind"] for finding in shown(store)["findings"]] == ["drift"]


def test_adding_twice_adds_once(profile, tmp_path):
    for flags in ((), ("--label", "again", "--no-profile")):
        opscope("history", "add", tmp_path / "h", profile, *flags)
    assert query(tmp_path / "h", "SELECT commit_id, label FROM entries") == [("abc", "again")]
    assert query(tmp_path / "h", "SELECT count(*) FROM readings WHERE kind = 'time'") == [(1,)]
    get = ("history", "get", tmp_path / "h", "-o", tmp_path / "p", "--commit")
    assert "without its profile" in error_of(*get, "abc")
    assert "has no commit abd" in error_of(*get, "abd")


def test_eight_writers_of_which_some_are_killed_lose_nothing(profile, tmp_path):
    store, acknowledged, killed, turn = tmp_path / "h", set(), set(), threading.Lock()

    def write(writer):
        dice = random.Random(writer)
        for number in range(10):
            commit = f"abc{writer}-{number}"
            command = [harness.OPSCOPE, "history", "add", store, profile, "--commit", commit]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as adding:
                if writer % 2 and number % 3 != 2:
                    # As soon as some transaction is under way, which is often its own.
                    while adding.poll() is None and not Path(f"{store}-journal").exists():
                        time.sleep(0.0002)
                    time.sleep(dice.uniform(0, 0.002))
                    adding.kill()
                printed, errors = adding.communicate()
            assert adding.returncode in (0, -9), errors
            with turn:
                (acknowledged if printed.startswith(b"Added") else killed).add(commit)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    commits = set(shown(store)["commits"])
    assert killed
    assert len(acknowledged) >= 52
    assert acknowledged <= commits <= acknowledged | killed
    assert query(store, "PRAGMA integrity_check") == [("ok",)]
    whole = "SELECT count(*) FROM readings GROUP BY commit_id"
    assert (len(query(store, whole)), len(set(query(store, whole)))) == (len(commits), 1)
    assert query(store, "SELECT count(*) FROM profile") == [(len(commits),)]


def test_every_version_opens_whole_and_can_be_added_to(profile, tmp_path):
    opscope("history", "add", tmp_path / "new", profile)
    for version in range(1, query(tmp_path / "new", "PRAGMA user_version")[0][0] + 1):
        store = shutil.copy(HISTORIES / f"version{version}.history", tmp_path)
        then = json.loads((HISTORIES / f"version{version}.json").read_text())
        assert_kept(shown(store), then)
        commit = max(then["findings"], key=lambda finding: finding.get("ratio", 0))["commit"]
        opscope("history", "get", store, "--commit", commit, "-o", tmp_path / f"{version}")
        assert harness.report(tmp_path / f"{version}")["comparisons"][0]["total"]["ratio"] > 1.5
        opscope("history", "add", store, profile)
        assert shown(store)["commits"] == [*then["commits"], "abc"]


def test_mistakes_are_named_and_harm_no_file(profile, tmp_path):
    store, other = tmp_path / "h", Path(shutil.copy(profile, tmp_path))
    opscope("history", "add", store, profile)
    (tmp_path / "notes.txt").write_text("not a database, but long enough to be read as one" * 20)
    (tmp_path / "cut").write_bytes(store.read_bytes()[:5000])
    query(shutil.copy(store, tmp_path / "newer"), "PRAGMA user_version = 99")
    query(shutil.copy(store, tmp_path / "bad"), "UPDATE reading SET candidate = -1")
    query(shutil.copy(profile, tmp_path / "short"), "DELETE FROM trial WHERE trial > 2")
    query(shutil.copy(profile, tmp_path / "nameless"), "UPDATE profile SET recording = '{}'")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command, words in {
        "history add p.opscope h": "give the history first",
        "history add p.opscope p.opscope": "is also an input",
        "history add nameless p.opscope": "not a history",
        "history add notes.txt p.opscope": "is not an Opscope history",
        "history add newer p.opscope": "format version 99",
        "history add h short": "a history takes 8",
        "history add h nameless": "pass --commit",
        "history add h p.opscope --parent abc": "its own --parent",
        "history add h p.opscope --baseline none": "has no build 'none'",
        "history add no/folder p.opscope": "cannot be created",
        "history add . p.opscope": "is a folder",
        "history show missing": "no such file",
        "history show cut": "truncated or damaged",
        "history show bad": "a figure is not valid",
        "history show h -o h --force": "is also an input",
        "history show h -o notes.txt": "already exists",
        "history": "give add, show, get or remove",
        "compare h": "is a history",
    }.items():
        assert words in error_of(*command.split(), cwd=tmp_path), command
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert other in before
