"""Traces of the installed PyTorch, against its profiler's own account of them."""

import socket

import harness
import pytest
import torch
from torch import profiler


def trace(path, width, **options):
    layers = [torch.nn.Linear(256, width), torch.nn.ReLU(), torch.nn.Linear(width, 8)]
    model, batch = torch.nn.Sequential(*layers), torch.ones(256, 256)
    with torch.no_grad():
        model(batch)
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU], **options) as session:
            for _ in range(11):
                model(batch)
                session.step()
    session.export_chrome_trace(str(path))
    return session


@pytest.mark.parametrize("scheduled", [True, False])
def test_times_and_iterations_are_pytorchs_own(tmp_path, scheduled):
    schedule = profiler.schedule(wait=0, warmup=1, active=20) if scheduled else None
    session = trace(tmp_path / "t.json", 64, schedule=schedule, record_shapes=True)
    harness.opscope("import", tmp_path / "t.json", "-o", tmp_path / "p")
    assert harness.query(tmp_path / "p", "SELECT count(*) FROM runs") == [(11 - scheduled,)]
    for average in session.key_averages():
        if average.key in ("aten::linear", "aten::relu"):
            statement = "SELECT total(median_ns) FROM operator_times JOIN operators USING (op_id)"
            ((ns,),) = harness.query(tmp_path / "p", f"{statement} WHERE type = '{average.key}'")
            assert ns / 1000 == pytest.approx(average.cpu_time_total, abs=0.05)
    assert len(harness.query(tmp_path / "p", "SELECT * FROM operators")) == 3


def test_a_wider_layer_is_found_by_its_module(tmp_path):
    for name, width in (("narrow", 16), ("wide", 4096)):
        trace(tmp_path / f"{name}.json", width, with_stack=True, record_shapes=True)
    harness.opscope(
        "import", tmp_path / "narrow.json", tmp_path / "wide.json", "-o", tmp_path / "p"
    )
    (comparison,) = harness.report(tmp_path / "p")["comparisons"]
    row = comparison["ops"][0]
    assert (row["name"], row["verdict"]) == ("Sequential_0/Linear_0/aten::linear", "slower")
    assert all(row["matched_by"] == "name" for row in comparison["ops"])
    names = " ".join(name for (name,) in harness.query(tmp_path / "p", "SELECT name FROM events"))
    assert socket.gethostname() not in names.split()
    assert str(harness.ROOT) not in names
