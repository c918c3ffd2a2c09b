"""Traces of the installed PyTorch, against its profiler's own account of them."""

import socket

import harness
import pytest
import torch
from made_traces import account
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
    found = account(tmp_path / "t.json")
    assert len(found.latencies) + found.figures["iterations_set_aside"] == 11 - scheduled
    for kind in ("aten::linear", "aten::relu"):
        times = [event.cpu_time_total for event in session.events() if event.name == kind]
        counted = times[len(times) // (11 - scheduled) * -len(found.latencies) :]
        rows = sum(us for name, us in found.rows.items() if name.startswith(kind))
        assert rows * len(found.latencies) == pytest.approx(sum(counted), abs=0.05)
    assert len(found.rows) == 3


@pytest.mark.parametrize("loads", [False, True])
def test_a_training_loop_without_a_schedule_is_covered_whole(tmp_path, loads):
    model = torch.nn.Linear(64, 8)
    optimizer, data = torch.optim.Adam(model.parameters()), torch.ones(9 * 4, 64)
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU], with_stack=True) as session:
        for batch in torch.utils.data.DataLoader(data, 4) if loads else [data] * 9:
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    session.export_chrome_trace(str(tmp_path / "t.json"))
    found = account(tmp_path / "t.json")
    runs = len(found.latencies)
    assert runs in (8, 9)  # the first may be cold
    starts = [e.time_range.start for e in session.events() if e.name == "aten::linear"][-runs:]
    assert sum(found.latencies[1:]) > starts[-1] - starts[1] > sum(found.latencies[2:-1])
    calls = "SELECT o.name, value FROM operator_figures f JOIN operators o USING (op_id) "
    calls = dict(harness.query(found.profile, calls + "WHERE f.name = 'calls'"))
    for name in ("Linear_0/aten::linear", "AddmmBackward0", "Optimizer.step#Adam.step"):
        assert calls[name] == 1
    assert sum("DataLoader" in name and "/" not in name for name in calls) == loads
    assert b".py(" not in found.profile.read_bytes()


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
