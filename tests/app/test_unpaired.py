"""Comparing files that were not made together: means, drift, and several files a side."""

import harness
import made_traces
import numpy as np
import pytest
from scipy import stats


def trace(path, steps):
    """Each step is a list of operators with their microseconds."""
    events, now = [], 1000
    for number, operators in enumerate(steps):
        length = sum(us for _, us in operators)
        events.append(made_traces.span("user_annotation", f"ProfilerStep#{number}", now, length))
        for name, us in operators:
            events.append(made_traces.span("cpu_op", name, now, us))
            now += us
    return made_traces.save(path, events)


def even(path, us):
    return trace(path, [[("aten::conv2d", us), ("aten::relu", 100)]] * 12)


def compared(*arguments):
    (comparison,) = harness.report(*arguments)["comparisons"]
    return comparison


@pytest.mark.parametrize(("period", "steps"), [(3, 30), (5, 200), (8, 1000)])
def test_a_cost_in_some_steps_counts_in_full(period, steps, tmp_path):
    def run(name, cost):
        extra = [
            [("aten::_fused_adam_", cost)] * (step % period == period - 1) for step in range(steps)
        ]
        return trace(tmp_path / name, [[("aten::mm", 500), *more] for more in extra])

    files = run("a.json", 300), run("b.json", 15_000)
    comparison = compared(*files)
    expected = (500 + 15_000 / period) / (500 + 300 / period)
    assert comparison["total"]["ratio"] == pytest.approx(expected)
    top = comparison["ops"][0]
    assert (top["name"], top["verdict"]) == ("aten::_fused_adam_", "slower")
    assert top["candidate_ms"] == pytest.approx(15 / period)
    assert comparison["remainder_ms"] == pytest.approx(0, abs=1e-5)
    harness.opscope("compare", *files, "--fail-slower", "3%", status=1)


def test_one_file_a_side_allows_for_drift(tmp_path):
    base, near, double = (even(tmp_path / f"{us}.json", us) for us in (900, 1000, 1900))
    comparison = compared(base, near)
    assert comparison["total"]["verdict"] == "undecided"
    assert comparison["total"]["high"] == pytest.approx(1.1 * (1 + comparison["drift"]), rel=1e-5)
    assert {op["verdict"] for op in comparison["ops"]} == {"undecided"}
    done = harness.opscope("compare", base, near, "--fail-slower", "3%", status=3)
    assert f"allowing {100 * comparison['drift']:g}% for drift" in " ".join(done.stdout.split())
    assert "--against" in done.stderr
    assert compared(base, double)["total"]["verdict"] == "slower"
    assert compared(base, near, "--drift", "5%")["total"]["low"] == pytest.approx(1.1 / 1.05)
    assert compared(base, near, "--drift", "0")["total"]["verdict"] == "slower"
    assert "such as" in harness.error_of("compare", base, near, "--drift", "some")


def test_with_several_a_side_the_process_is_the_unit(tmp_path):
    times = np.array([900, 980, 870, 940]), np.array([1150, 1090, 1230])
    before, after = ([even(tmp_path / f"{us}.json", int(us)) for us in side] for side in times)
    total = compared(*before, "--against", *after)["total"]
    means = [side.mean() + 100 for side in times]
    welch = stats.ttest_ind(
        *((s + 100) / m for s, m in zip(times, means, strict=True)), equal_var=False
    )
    half = welch.confidence_interval().high
    ratio = means[1] / means[0]
    assert [total[key] for key in ("ratio", "low", "high")] == pytest.approx(
        ratio * np.exp([0, -half, half])
    )
    assert total["verdict"] == "slower"
    done = harness.opscope("compare", *before, "--against", *after, "--fail-slower", "3%", status=1)
    assert "(Unpaired, 3 against 4 files.)" in " ".join(done.stdout.split())

    # A file that is named twice is one process, and traces that were imported together are several.
    assert compared(*before, before[0], "--against", *after)["total"] == total
    assert compared(made_traces.imported(*before)[0], "--against", *after)["total"] == total
    assert compared(*before, "--against", after[0])["drift"] > 0
    assert "--against" in harness.error_of("compare", *before)

    for flags in ((), ("--anonymize", "--force")):
        harness.opscope("export", *before, "--against", *after, "-o", tmp_path / "r.csv", *flags)
        assert f"{total['low']:.9g}" in (tmp_path / "r.csv").read_text()
    assert (
        "3 against 4 files"
        in harness.opscope("compare", *before, "--against", *after, "--format", "html").stdout
    )


def test_an_operator_of_only_some_processes_keeps_its_time(tmp_path):
    plain = [even(tmp_path / f"{i}.json", 900) for i in range(3)]
    odd = trace(
        tmp_path / "odd.json",
        [[("aten::copy_", 600), ("aten::conv2d", 900), ("aten::relu", 100)]] * 12,
    )
    comparison = compared(*plain[:2], "--against", plain[2], odd)
    rows = {op["name"]: op["candidate_ms"] for op in comparison["ops"]}
    assert rows == pytest.approx({"aten::copy_": 0.3, "aten::conv2d": 0.9, "aten::relu": 0.1})
    assert comparison["total"]["ratio"] == pytest.approx(1.3)


def test_several_recordings_a_side(model, tmp_path):
    def recording(name, ns, *flags):
        harness.opscope("record", model, *flags, "--seconds", 0.05, "-o", tmp_path / name)
        harness.query(tmp_path / name, f"UPDATE run SET latency_ns = {ns}")
        return tmp_path / name

    a, b, c, d = (recording(f"{ns}.opscope", ns) for ns in (10_000, 10_100, 12_000, 12_120))
    comparison = compared(a, b, "--against", c, d)
    assert comparison["total"]["ratio"] == pytest.approx(1.2)
    assert (comparison["total"]["verdict"], comparison["drift"]) == ("slower", 0)
    assert {op["name"] for op in comparison["ops"]} == {op["name"] for op in compared(a, c)["ops"]}
    other = recording("other.opscope", 10_000, "--dim", "batch=3")
    assert "must hold the same" in harness.error_of("compare", a, other, "--against", c, d)
    mixed = even(tmp_path / "t.json", 5)
    assert "cannot share a side" in harness.error_of("compare", a, mixed, "--against", c)
