"""Real profilers' files, against the kernel counts and times that come with them."""

import csv
import re

import harness
import pytest
from made_traces import events_of

FOLDER = harness.PUBLIC_DATA / "traces"
TRACES = sorted(path.name for path in FOLDER.glob("[a-z]*"))
PAIRS = [
    (first, second)
    for first in TRACES
    for second in TRACES
    if first < second
    and "_pair_" in first
    and first.rpartition("_")[0] == second.rpartition("_")[0]
]
pytestmark = pytest.mark.skipif(not TRACES, reason="OPSCOPE_DATA holds no traces")


def kernels_in(profile):
    statement = "SELECT count(*), total(duration_ns) FROM events WHERE kind = 'kernel'"
    ((count, ns),) = harness.query(profile, statement)
    return str(count), f"{ns / 1e6:.3f}"


@pytest.mark.parametrize("name", TRACES)
def test_it_imports_and_comes_back_whole_from_an_export(tmp_path, name):
    first, second = tmp_path / "first.opscope", tmp_path / "second.opscope"
    if "not_timeline" in name:
        assert "execution trace" in harness.error_of("import", FOLDER / name, "-o", first)
        return
    harness.opscope("import", FOLDER / name, "-o", first)
    harness.opscope("export", first, "-o", tmp_path / "out.json.gz")
    harness.opscope("import", tmp_path / "out.json.gz", "-o", second)
    assert events_of(second) == events_of(first)
    assert not re.search(rb"/home/|/Users/", first.read_bytes())

    with (FOLDER / "KERNELS.tsv").open() as table:
        truth = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
    # This one is another tool's conversion of the same recording.
    if row := truth.get("nsys_power_iteration.sqlite" if "from_nsys" in name else name):
        assert kernels_in(first) == kernels_in(second) == (row["kernels"], row["total_ms"])
        untied = "SELECT count(*) FROM events WHERE kind = 'kernel' AND op_id IS NULL"
        assert harness.query(first, untied) == [(0,)]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_each_pair_compares(first, second):
    result = harness.report(FOLDER / first, FOLDER / second)
    (comparison,) = result["comparisons"]
    rows = comparison["ops"]
    assert not comparison["paired"]
    matched = sum(row["baseline_ms"] for row in rows if row["matched_by"])
    assert matched > 0.5 * sum(row["baseline_ms"] or 0 for row in rows)
    change = sum((row["candidate_ms"] or 0) - (row["baseline_ms"] or 0) for row in rows)
    whole = (comparison["total"]["ratio"] - 1) * result["builds"][0]["latency_ms"]["typical"]
    assert change + comparison["remainder_ms"] == pytest.approx(whole)
