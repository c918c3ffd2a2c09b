"""Random programs, whose time is counted here microsecond by microsecond."""

import random

import pytest
from made_traces import Program, account, save, span


def random_program(dice, on_device):
    """Some work before and after a loop, whose calls vary, on one or two threads and streams."""
    program, steps = Program(), dice.choice([3, 11, 45])
    program.call("aten::rand", dice.randint(1, 300))
    begin, first = program.now, len(program.events)
    for step in range(steps):
        with program.range(f"ProfilerStep#{step}"):
            program.call("aten::view", dice.randint(1, 20))
            for _ in range(4):
                program.now += dice.choice([0, 0, 7, 60])
                op, us = dice.choice(["aten::mm", "aten::cat"]), dice.randint(1, 150)
                if on_device:
                    program.launch(op, us, stream=dice.choice([7, 7, 9]))
                else:
                    program.call(op, us)
                    if dice.random() < 0.4:
                        part = dice.randint(1, us)
                        program.events += [
                            span("cpu_op", "aten::sum", program.now - us, part, 10, 3)
                        ]
            program.now += 1 if step else 0
        program.now += 0 if on_device else dice.choice([0, 30])
    looped = program.events[first:]
    program.now = max(event["ts"] + event["dur"] for event in program.events) + 500
    program.call("aten::save", dice.randint(1, 300))
    return program.events, looped, begin


def moments(events):
    return {us for event in events for us in range(event["ts"], event["ts"] + event["dur"])}


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_rows_and_idle_time_add_up_to_the_span(tmp_path, seed, on_device):
    dice = random.Random(seed)
    events, looped, begin = random_program(dice, on_device)
    frames = [span("python_function", "run.py(3): f", begin, 5)] * dice.randint(0, 4)
    written = events + frames
    dice.shuffle(written)
    found = account(save(tmp_path / "t.json", written))
    assert found.figures["iterations_set_aside"] == 0, "this seed's first step is cold"

    steps = [event for event in looped if event["cat"] == "user_annotation"]
    work = [event for event in looped if event["cat"] == ("kernel" if on_device else "cpu_op")]
    busy = moments(work)
    in_runs = moments(steps) | busy
    if on_device:  # the steps follow each other closely, and the last ends with its kernels
        in_runs = set(range(begin, max(in_runs) + 1))
    exposed = moments(e for e in looped if e["name"] == "aten::view") - busy
    runs = len(steps)
    span_us = max(e["ts"] + e["dur"] for e in events) - min(e["ts"] for e in events)

    def total(figure):
        return found.figures[figure] * runs / 1000

    assert (len(found.latencies), sum(found.latencies)) == (runs, len(in_runs))
    rows = sum(found.rows.values()) * runs
    assert rows == pytest.approx(sum(e["dur"] for e in work) + len(exposed), abs=0.002 * runs)
    assert total("idle_ns") == pytest.approx(len(in_runs - busy - exposed))
    assert total("overlap_ns") == pytest.approx(sum(e["dur"] for e in work) - len(busy), abs=1e-6)
    assert found.figures["span_ns"] == span_us * 1000
    assert rows + total("idle_ns") - total("overlap_ns") + found.figures[
        "outside_ns"
    ] / 1000 == pytest.approx(span_us, abs=0.002 * runs)

    assert found.figures["events"] + found.figures["python_frames"] == len(written)
    assert found.figures["outside_events"] == len(events) - len(looped)
