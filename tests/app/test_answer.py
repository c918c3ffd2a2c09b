"""The report's first screen: its size, its colours, its one number for each thing, its command."""

import contextlib
import csv
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import harness
import pytest
from harness import opscope, query, report

EIGHT = ["default", "index=32", "quant=signed", "quant=shifted", "fusion=off", "broadcast=naive"]
EIGHT += ["mode=eager", "backend=openblas,precision=bf16"]


def flags_of(builds):
    return [word for build in builds for word in ("--build", build)]


@pytest.fixture(scope="module")
def eight(tmp_path_factory):
    """The profile, and what `record` printed."""
    folder = tmp_path_factory.mktemp("eight")
    words = ("record", "zoo:bert_tiny", "--dim", "sequence=16", "--threads", 1, "--seconds", 0.1)
    return folder / "p.opscope", opscope(
        *words, *flags_of(EIGHT), "-o", "p.opscope", cwd=folder
    ).stdout


def on_a_terminal(*words, columns, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    text = b""
    with subprocess.Popen([harness.OPSCOPE, *words], stdout=theirs, env={"TERM": "xterm"} | env):
        os.close(theirs)
        with contextlib.suppress(OSError):  # which is how a terminal says that it has ended
            while more := os.read(ours, 4096):
                text += more
    os.close(ours)
    return text.decode().replace("\r\n", "\n")


def assert_fits(text, columns=100):
    assert len(text.splitlines()) <= 40, text
    assert max(map(len, text.splitlines())) <= columns, text


def test_eight_builds_fit_a_screen_with_a_line_each(eight):
    profile, printed = eight
    for text in (printed, opscope("compare", profile).stdout):
        assert_fits(text)
        _, _, header, *lines = text.splitlines()
        assert header.split() == ["Build", "Time", "Verdict", "Memory", "Accuracy"]
        assert [line.split()[0] for line in lines[:7]] == EIGHT[:7]
        assert "baseline" in lines[0]
        assert lines[1].endswith("MiB  identical")
        assert re.search(r"MiB  SQNR \d+\.\d dB$", lines[3])
    verbose = opscope("compare", profile, "--verbose").stdout
    assert len(re.findall(r"^  remainder ", verbose, re.M)) == 7


def test_info_fits_a_screen():
    assert_fits(opscope("info").stdout)


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_a_terminal_sets_the_width_and_gets_colour_unless_it_declines(columns, eight, monkeypatch):
    monkeypatch.chdir(eight[0].parent)  # since a path in a command cannot be wrapped
    words = ("compare", eight[0].name, "--candidate", "quant=signed")
    plain = on_a_terminal(*words, columns=columns, NO_COLOR="1")
    assert max(map(len, plain.splitlines())) <= columns, plain
    assert plain == opscope(*words, env={"COLUMNS": str(columns)}).stdout
    assert plain == on_a_terminal(*words, columns=columns, TERM="dumb")
    coloured = on_a_terminal(*words, columns=columns)
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)


def milliseconds(words):
    number, unit = words.split()
    return float(number) * {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3}[unit]


def test_every_format_gives_a_build_the_same_time(eight):
    profile = eight[0]

    def form(name):
        return opscope("compare", profile, "--format", name, env={"COLUMNS": "200"}).stdout

    time = r"([\d.]+ [nµm]?s)\b"
    [case] = json.loads(re.search(r'id="data">(.*?)</script>', form("html"))[1])["cases"]
    totals = [line for line in csv.DictReader(form("csv").splitlines()) if line["row"] == "total"]
    comparisons = report(profile)["comparisons"]
    for comparison, total, section in zip(comparisons, totals, case["sections"], strict=True):
        ms = comparison["baseline_ms"] * comparison["total"]["ratio"]
        assert [comparison["candidate_ms"], float(total["candidate_ms"])] == pytest.approx([ms, ms])
        name = comparison["candidate"]
        shown = {
            re.search(rf"^  {name} +{time}", form("text"), re.M)[1],
            re.search(rf"^\| `{name}` \| {time}", form("markdown"), re.M)[1],
            next(row[1] for row in case["opening"][0]["table"]["rows"] if row[0] == name),
            *(grouping["waterfall"][-1]["words"] for grouping in section["groupings"].values()),
        }
        assert list(map(milliseconds, shown)) == [pytest.approx(ms, rel=0.006)]


def next_command(text):
    return re.search(r"^Next, .*:\n((?:.*\\\n)*.*)", text, re.M)[1]


def test_advice_leads_to_a_command_that_a_shell_runs(tmp_path):
    model = tmp_path / "it's; $(a model).onnx"
    node = harness.helper.make_node("Expand", ["x", "shape"], ["y"], "spread")
    harness.save_model(model, [node], ["rows", 1], {"shape": harness.np.array([1, 64])})
    words = ("--dim", "rows=64", "--build", "broadcast=naive", "--seconds", 0.01)
    printed = opscope("record", model, *words, "--threads", 1, "-o", tmp_path / "p").stdout
    [advice] = report(tmp_path / "p")["advice"]
    assert (advice["rule"], advice["rows"]) == ("fallback", ["spread"])
    assert advice["text"] in " ".join(printed.split())

    # What `record` prints has the model's path. Nothing that travels has it.
    assert tmp_path.name not in opscope("compare", tmp_path / "p", "--format", "markdown").stdout
    (tmp_path / "elsewhere").mkdir()
    path = {"PATH": f"{harness.OPSCOPE.parent}:{os.environ['PATH']}"}
    for command, folder in (
        (next_command(printed), tmp_path / "elsewhere"),
        (advice["command"], tmp_path),
    ):
        subprocess.run(f"{command} --seconds 0.01", shell=True, check=True, cwd=folder, env=path)
        kernels = query(folder / "tried.opscope", "SELECT build, implementation FROM operators")
        assert sorted(kernels) == [("now", "naive:broadcast:i64"), ("tried", "tuned:broadcast:i64")]
        assert report(folder / "tried.opscope")["cases"][0]["shapes"] == {"x": [64, 1]}


@pytest.mark.parametrize("inputs", ["labelled", "sweep"])
def test_the_command_keeps_the_inputs_and_replaces_nothing(inputs, tmp_path):
    (tmp_path / "models").mkdir()
    node = harness.helper.make_node("Expand", ["x", "shape"], ["y"], "spread")
    shape = {"shape": harness.np.array([1, 4096])}
    harness.save_model(tmp_path / "models/m.onnx", [node], ["batch", 1], shape)
    harness.np.save(tmp_path / "x.npy", harness.np.ones((6, 1), "float32"))
    harness.np.save(tmp_path / "y.npy", harness.np.zeros(6, "int64"))
    (tmp_path / "tried.opscope").write_text("mine")
    words = {
        "labelled": ("--data", "x.npy", "--labels", "y.npy", "--dim", "batch=2"),
        "sweep": ("--dim", "batch=2,3"),
    }[inputs]
    flags = ("--build", "broadcast=naive", "--seconds", 0.01, "--threads", 1, "-o", "p")
    printed = opscope("record", "models/m.onnx", *words, *flags, cwd=tmp_path).stdout
    path = {"PATH": f"{harness.OPSCOPE.parent}:{os.environ['PATH']}"}
    command = f"{next_command(printed)} --seconds 0.01"
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=path)
    [case] = report(tmp_path / "tried-2.opscope")["cases"]
    assert case["shapes"] in [own["shapes"] for own in report(tmp_path / "p")["cases"]]
    assert (tmp_path / "tried.opscope").read_text() == "mine"


def test_a_node_without_a_name_goes_by_its_position(tmp_path):
    nodes = [
        harness.helper.make_node(op, [x], [y])
        for op, x, y in (("Det", "x", "d"), ("Neg", "d", "y"))
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [2, 2])
    opscope("record", model, *flags_of(EIGHT[:2]), "--seconds", 0.01, "-o", tmp_path / "p")
    rows = report(tmp_path / "p")["comparisons"][0]["ops"]
    assert {row["type"]: row["nodes"] for row in rows} == {"Det": ["#0"], "Neg": ["#1"]}


def test_an_anonymous_report_suggests_no_command(eight, tmp_path):
    opscope("export", eight[0], "-o", tmp_path / "named.md")
    opscope("export", eight[0], "--anonymize", "-o", tmp_path / "anonymous.md")
    assert "```sh\nopscope " in (tmp_path / "named.md").read_text()
    assert "```" not in (tmp_path / "anonymous.md").read_text()
