"""When a recording ends, and what it tells besides the median."""

import csv
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import opscope, query, report
from onnx import helper
from processes import finished_trials, wait_until

SCRIPTED = Path(__file__).with_name("scripted_worker.py")


def scripted(**scripts):
    command = f'"{sys.executable}" -S "{SCRIPTED}"'
    return [w for name, s in scripts.items() for w in ("--build", f"{name}:worker={command} {s}")]


@pytest.fixture(scope="module")
def stalling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalling")
    builds = scripted(a="20000", b="20000 stall=18 load=3e8")
    opscope("record", harness.small_model(folder / "m.onnx"), *builds, "-o", folder / "p")
    return folder / "p"


def test_a_stall_in_one_run_of_ten_shows_beside_the_median(stalling):
    [comparison] = report(stalling)["comparisons"]
    means = dict(
        query(stalling, "SELECT build, avg(latency_ns) FROM runs WHERE NOT profiled GROUP BY 1")
    )
    assert comparison["total"]["verdict"] == "same"
    assert comparison["mean"]["ratio"] == pytest.approx(means["b"] / means["a"])
    assert comparison["mean"]["ratio"] == pytest.approx(2.7, rel=0.2)
    assert comparison["p99"]["ratio"] == pytest.approx(18)
    assert comparison["cold_start"]["ratio"] == pytest.approx(3.0002 / 1.0002)
    assert {comparison[key]["verdict"] for key in ("mean", "p99", "cold_start")} == {"slower"}
    for form in ("text", "markdown", "html"):
        assert (
            "The mean and the median disagree"
            in opscope("compare", stalling, "--format", form).stdout
        )


@pytest.mark.parametrize(
    ("flag", "fails", "passes", "words"),
    [
        ("--fail-slower", "3%", "300%", "mean time"),
        ("--fail-p99", "900%", "2000%", "99th percentile"),
        ("--fail-cold-start", "150%", "250%", "cold start"),
    ],
)
def test_a_gate_judges_a_rare_cost(flag, fails, passes, words, stalling):
    assert (
        f"the {words} of b against a" in opscope("compare", stalling, flag, fails, status=1).stderr
    )
    opscope("compare", stalling, flag, passes)
    opscope("compare", stalling, "--baseline", "b", flag, "3%")


def test_a_gate_without_its_figure_is_undecided(model, tmp_path):
    builds = scripted(a="1e9 load=0", b="1e9")
    opscope("record", model, *builds, "--seconds", 0.01, "-o", tmp_path / "p")
    for flag, cause in (("--fail-p99", "too few runs"), ("--fail-cold-start", "time its loading")):
        assert cause in opscope("compare", tmp_path / "p", flag, "3%", status=3).stderr


def test_only_the_builds_of_an_undecided_pair_go_on(model, tmp_path):
    builds = scripted(a="1e6 noise=0.01", b="1e6 noise=0.01", far="1e12")
    flags = ["--tolerance", "0.1%", "--seconds", 600, "-o", tmp_path / "p"]
    with subprocess.Popen(
        [harness.OPSCOPE, "record", model, *builds, *map(str, flags)], stdout=subprocess.DEVNULL
    ) as recorder:
        wait_until(lambda: finished_trials(tmp_path / "p") >= 12)
        recorder.terminate()
    a, b, far = (build["trials"] for build in report(tmp_path / "p")["builds"])
    assert a == b >= 12
    assert far == 8


def test_no_early_stop_uses_all_the_time(model, tmp_path):
    command = [harness.OPSCOPE, "record", model, *scripted(a="1e6", b="2e6"), "--no-early-stop"]
    with subprocess.Popen(
        [*command, "--seconds", "600", "-o", tmp_path / "p"], stdout=subprocess.DEVNULL
    ) as recorder:
        wait_until(lambda: finished_trials(tmp_path / "p") >= 11)
        recorder.terminate()
    assert report(tmp_path / "p")["complete"] is False


def test_an_undecided_report_says_what_would_decide_it(model, tmp_path):
    opscope("record", model, *scripted(a="1e6", b="1e6"), "-o", tmp_path / "p")
    query(
        tmp_path / "p",
        "UPDATE run SET latency_ns = 1e6 * (1 + 0.05 * (trial % 2 * 2 - 1)) WHERE build_id = 2",
    )
    result = report(tmp_path / "p")
    seconds = result["comparisons"][0]["seconds_to_decide"]
    assert seconds > 20 * result["measuring"]["wall_s"]
    assert f"--seconds {seconds:.0f} would probably" in opscope("compare", tmp_path / "p").stdout


def test_a_case_that_is_decided_leaves_its_time_to_one_that_is_not(tmp_path):
    model = harness.small_model(tmp_path / "m.onnx")
    builds = scripted(a="1e6 noise=0.2 quiet_batch=2", b="1e6")
    opscope("record", model, *builds, "--dim", "batch=1,2", "--seconds", 4, "-o", tmp_path / "p")
    walls = dict(query(tmp_path / "p", "SELECT case_id, value FROM case_figures"))
    trials = [build["trials"] for build in report(tmp_path / "p")["builds"]]
    assert trials[2:] == [8, 8]
    assert walls[1] + walls[2] > 6.5


def test_it_says_at_once_when_eight_trials_cannot_fit(model, tmp_path):
    command = [harness.OPSCOPE, "record", model, *scripted(a="1e6 sleep=1"), "--seconds", "1"]
    with subprocess.Popen(
        [*command, "-o", tmp_path / "p"], stderr=subprocess.PIPE, text=True
    ) as recorder:
        warning = next(line for line in recorder.stderr if "warning" in line)
        done = finished_trials(tmp_path / "p")
        recorder.terminate()
    assert done == 0
    assert int(re.search(r"need about (\d+) s in all, which is over the 1 s", warning)[1]) >= 9


def test_latency_only_leaves_out_operators_and_accuracy(model, tmp_path):
    others = ["quant=signed", f"runtime=onnxruntime,python={sys.executable}"]
    builds = [word for build in ("default", *others) for word in ("--build", build)]
    flags = ["--latency-only", "--threads", 1, "--seconds", 0.1, "-o", tmp_path / "p"]
    opscope("record", model, *builds, *flags)
    result = report(tmp_path / "p")
    assert [(b["trials"], b["operators"], b["outputs_against_f32"]) for b in result["builds"]] == [
        (8, [], None)
    ] * 3
    assert [(c["ops"], c["outputs"]) for c in result["comparisons"]] == [([], [])] * 2
    assert query(tmp_path / "p", "SELECT count(*) FROM runs WHERE profiled") == [(0,)]
    [(counted,)] = query(
        tmp_path / "p", "SELECT (SELECT sum(latency_ns) FROM runs) + sum(first_run_ns) FROM trials"
    )
    assert result["measuring"]["counted_s"] == pytest.approx(counted / 1e9)
    assert result["measuring"]["counted_s"] < result["measuring"]["wall_s"]


def layers(path, widths):
    """Each layer has a query and an output product, of which the first may be wider."""
    random = np.random.default_rng(0)
    nodes, constants, value = [], {}, "x"
    for i, width in enumerate(widths):
        for part, shape in (("attention/query", (128, width)), ("output", (width, 128))):
            name = f"/layer.{i}/{part}/MatMul"
            constants[name + ".w"] = random.normal(0, 0.05, shape).astype(np.float32)
            result = "y" if part == "output" and i == len(widths) - 1 else name + ".y"
            nodes.append(helper.make_node("MatMul", [value, name + ".w"], [result], name))
            value = result
    return harness.save_model(path, nodes, [256, 128], constants)


@pytest.fixture(scope="module")
def widened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("widened")
    narrow, wide = layers(folder / "a.onnx", [128] * 3), layers(folder / "b.onnx", [1024] * 3)
    builds = ["--build", "a:default", "--build", f"b:model={wide}", "--threads", 1]
    opscope("record", narrow, *builds, "--seconds", 1, "-o", folder / "p")
    return folder / "p"


def test_groups_add_up_their_rows(widened):
    [comparison] = report(widened)["comparisons"]
    groups = {(group["by"], group["name"]): group for group in comparison["groups"]}
    for key, pattern in {
        ("type", "MatMul"): "",
        ("module", "layer.1"): "layer.1/",
        ("repeat", "layer.*/attention/query"): "query",
    }.items():
        rows = [op for op in comparison["ops"] if pattern in op["name"]]
        for side in ("baseline_ms", "candidate_ms"):
            assert groups[key][side] == pytest.approx(sum(row[side] for row in rows))
        assert sorted(groups[key]["nodes"]) == sorted(n for row in rows for n in row["nodes"])
        assert groups[key]["low"] < groups[key]["ratio"] < groups[key]["high"]
        assert groups[key].keys() == {"by", *rows[0]}


@pytest.mark.parametrize(("by", "name"), [("repeat", "layer.*/output"), ("module", "layer.2")])
def test_every_format_pools_by_the_flag(by, name, widened, tmp_path):
    assert re.search(
        rf"^  {re.escape(name)} +\d operators",
        opscope("compare", widened, "--by", by, "-v").stdout,
        re.M,
    )
    assert (
        f"| `{name}` |"
        in opscope("compare", widened, "--by", by, "-v", "--format", "markdown").stdout
    )
    opscope("export", widened, "--by", by, "-o", tmp_path / "p.html")
    assert f'"by":"{by}"' in (tmp_path / "p.html").read_text()
    lines = list(
        csv.DictReader(
            io.StringIO(opscope("compare", widened, "--by", by, "--format", "csv").stdout)
        )
    )
    assert name in [line["name"] for line in lines if line["row"] == by]
    total, *parts = (float(line["change_ms"]) for line in lines if line["change_ms"])
    assert sum(parts) == pytest.approx(total, rel=1e-6)


def test_profiled_runs_count_only_where_profiling_costs_nothing(widened, model, tmp_path):
    runs = dict(query(widened, "SELECT build, count(*) FROM runs GROUP BY 1"))
    assert report(widened)["builds"][1]["runs"] == runs["b"]
    opscope("record", model, "--threads", 1, "--seconds", 0.1, "-o", tmp_path / "p")
    [(plain,)] = query(tmp_path / "p", "SELECT count(*) FROM runs WHERE NOT profiled")
    assert report(tmp_path / "p")["builds"][0]["runs"] == plain


def test_a_report_says_when_the_machine_was_busy(tmp_path):
    cpu = max(os.sched_getaffinity(0))
    spinning = ["taskset", "-c", str(cpu), sys.executable, "-c", "while True: pass"]
    builds = ["--build", f"a:cpus={cpu}", "--build", f"b:cpus={cpu}", "--seconds", 0.1]
    with subprocess.Popen(spinning) as neighbour:
        try:
            done = opscope(
                "record",
                layers(tmp_path / "m.onnx", [4096] * 3),
                *builds,
                "-o",
                tmp_path / "p",
                steady=False,
            )
        finally:
            neighbour.kill()
    assert "warning: the machine was busy" in done.stderr
    assert "The machine was busy meanwhile." in done.stdout
    assert report(tmp_path / "p")["cases"][0]["disturbed_share"] > 0.25
