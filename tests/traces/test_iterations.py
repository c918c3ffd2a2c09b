"""Where an iteration begins and ends, against the times that were put into the trace."""

import random

import harness
import pytest
from made_traces import Program, account, save, save_nsight, span

OPS = ("aten::embedding", "aten::bmm", "aten::softmax")


def queued_steps(kernel_us, steps=12, backlog=0, keeps_launch=lambda link: True):
    """The host takes 90 us to queue a step, and the device follows at its own pace."""
    program = Program()
    for _ in range(backlog):
        program.link += 1
        program.device("earlier", 700, ready=program.now + 20)
    program.link += 50
    for step in range(steps):
        with program.range(f"ProfilerStep#{step}"):
            for op, us in zip(OPS, kernel_us, strict=True):
                program.launch(op, us, recorded=keeps_launch(program.link + 1))
    return program.events


@pytest.mark.parametrize("backlog", [0, 9])
def test_a_step_ends_with_its_kernels_however_far_they_lag(tmp_path, backlog):
    found = account(save(tmp_path / "t.json", queued_steps((100, 1500, 400), backlog=backlog)))
    assert found.latencies == [2000 if backlog else 2012, *[2000] * 11]
    assert [found.rows[op] for op in OPS] == [100, 1500, 400]
    assert found.figures["outside_events"] == backlog


def test_a_lagging_kernel_without_its_launch_stays_in_its_step(tmp_path):
    events = queued_steps((100, 1500, 400), keeps_launch=lambda link: link % 3 != 1)
    found = account(save(tmp_path / "t.json", events))
    assert found.latencies[1:] == [2000] * 11
    assert found.rows["unattributed/bmm_kernel"] == 1500


def test_kernels_that_doubled_fail_the_gate(tmp_path):
    before = save(tmp_path / "a.json", queued_steps((100, 1500, 400)))
    after = save(tmp_path / "b.json", queued_steps((200, 3000, 800)))
    harness.opscope("compare", before, after, "--fail-slower", "3%", status=1)


def test_latencies_come_back_from_an_export_and_from_its_excerpt(tmp_path):
    trace = save(tmp_path / "t.json", queued_steps((100, 1500, 400), backlog=3))
    harness.opscope("export", trace, "-o", tmp_path / "all.json")
    assert account(tmp_path / "all.json").latencies == account(trace).latencies
    harness.opscope("export", trace, "-o", tmp_path / "small.opscope")
    harness.opscope("export", tmp_path / "small.opscope", "-o", tmp_path / "three.json")
    assert account(tmp_path / "three.json").latencies == [2000] * 3


def fetch(program, us=900):
    with program.range("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"):
        program.now += us


def update(program, name="AdamW"):
    with program.range(f"Optimizer.step#{name}.step"):
        program.call("aten::lerp_", 3000)


def with_optimizer(program):
    program.call("aten::conv1d", 300)
    program.call("ConvolutionBackward0", 500)
    update(program)
    program.call("aten::zero_", 40)


def with_two_optimizers(program):
    program.call("aten::conv1d", 300)
    update(program)
    program.call("aten::tanh", 200)
    program.call("aten::conv1d", 100)
    update(program)


def with_loader(program):
    fetch(program, 5000)
    program.call("aten::conv1d", 300)


def with_two_loaders(program):
    fetch(program)
    fetch(program)
    program.call("aten::conv1d", 300)


def with_a_step_range(program):
    program.call("aten::stack", 200)
    with program.range("train_step"):
        program.call("aten::conv1d", 3000)
    program.call("aten::item", 100)


def with_a_long_range(program):
    with program.range("backbone"):
        program.call("aten::conv1d", 9000)
    program.call("aten::topk", 400)


def with_backward_on_its_own_thread(program):
    program.call("aten::conv1d", 300)
    update(program)
    program.call("ConvolutionBackward0", 500, tid=11)


@pytest.mark.parametrize(
    "turn",
    [
        with_optimizer,
        with_two_optimizers,
        with_loader,
        with_two_loaders,
        with_a_step_range,
        with_a_long_range,
        with_backward_on_its_own_thread,
    ],
)
@pytest.mark.parametrize("setup", [False, True])
def test_an_iteration_is_a_whole_turn_of_the_loop(tmp_path, turn, setup):
    alone, program = Program(), Program()
    turn(alone)
    if setup:
        program.call("aten::normal_", 700)
    for _ in range(9):
        turn(program)
    found = account(save(tmp_path / "t.json", program.events))
    assert found.latencies == [alone.now - Program().now] * 9
    assert sum(found.rows.values()) == found.latencies[0]
    assert found.figures["outside_ns"] == 700_000 * setup


def test_time_that_leaves_no_event_is_part_of_the_loop(tmp_path):
    program = Program()
    for _ in range(20):
        program.call("aten::mm", 500)
        program.now += 1500
    found = account(save(tmp_path / "t.json", program.events))
    assert found.latencies == [1990] * 19 + [500]
    assert found.rows == {"aten::mm": 500}


def test_ranges_alone_repeat_too(tmp_path):
    events = [span("x", "abc"[i % 3], 100 * i, 100) for i in range(21)]
    found = account(save(tmp_path / "t.json", events))
    assert (found.latencies, found.rows) == ([300] * 7, {"a": 100, "b": 100, "c": 100})


def test_a_cost_in_every_seventh_step_is_in_the_means(tmp_path):
    program = Program()
    for step in range(448):
        with program.range(f"ProfilerStep#{step}"):
            program.call("aten::mm", 100)
            if step % 7 == 0:
                program.call("aten::copy_", 7000)
    found = account(save(tmp_path / "t.json", program.events))
    assert found.latencies == [7100, *[100] * 6] * 64
    assert found.rows == {"aten::mm": 100, "aten::copy_": 1000}


@pytest.mark.parametrize(("first", "runs"), [(140, 8), (160, 7)])
def test_a_first_step_far_longer_than_all_others_is_cold(tmp_path, first, runs):
    program = Program()
    for step in range(8):
        with program.range(f"ProfilerStep#{step}"):
            program.call("aten::mm", 100 if step else first)
    found = account(save(tmp_path / "t.json", program.events))
    assert (len(found.latencies), found.figures["iterations_set_aside"]) == (runs, 8 - runs)


def rank(number, marked, kernel_us=800):
    program = Program(pid=20 + number, device=number)
    program.now += number
    program.link = 1000 * number
    for step in range(9):
        with program.range(f"ProfilerStep#{step}" if marked else None):
            with program.range("encoder"):
                program.launch("aten::mm", kernel_us)
            program.launch("MmBackward0", 300, tid=77)
            program.launch("aten::add", 50, recorded=False)
            program.synchronize()
    return program.events


def save_as_nsight(path, events):
    def rows(categories, columns):
        return [
            {"start": e["ts"] * 1000, "end": (e["ts"] + e["dur"]) * 1000} | columns(e)
            for e in events
            if e["cat"] in categories
        ]

    def thread(e):
        return {"globalTid": e["pid"] << 24 | e["tid"]}

    def link(e):
        return {"correlationId": e["args"]["correlation"] % 1000}

    def stream(e):
        return {"globalPid": 20 + e["pid"] << 24, "deviceId": e["pid"], "streamId": e["tid"]}

    ranges = rows(
        ("cpu_op", "user_annotation"), lambda e: thread(e) | {"text": e["name"], "eventType": 59}
    )
    return save_nsight(
        path,
        StringIds=[{"id": 1, "value": "cuLaunchKernel"}],
        NVTX_EVENTS=ranges,
        CUPTI_ACTIVITY_KIND_RUNTIME=rows(
            ["cuda_runtime"], lambda e: thread(e) | link(e) | {"nameId": 1}
        ),
        CUPTI_ACTIVITY_KIND_KERNEL=rows(["kernel"], lambda e: stream(e) | link(e)),
    )


@pytest.mark.parametrize("write", [save, save_as_nsight])
@pytest.mark.parametrize("marked", [True, False])
def test_three_ranks_take_as_long_as_one(tmp_path, marked, write):
    one = account(write(tmp_path / "a", rank(0, marked)))
    three = account(write(tmp_path / "b", [e for n in range(3) for e in rank(n, marked)]))
    assert (three.latencies, three.rows) == (one.latencies, one.rows)
    assert three.figures["outside_events"] == 2 * one.figures["events"]
    assert [warning[-3:] for warning in three.warnings] == [": 6"]


def test_the_slowest_rank_is_the_one_that_counts(tmp_path):
    events = rank(0, True) + rank(1, True, kernel_us=2000) + rank(2, True)
    assert account(save(tmp_path / "t.json", events)).rows["encoder/aten::mm"] == 2000


def test_threads_that_take_turns_share_one_loop(tmp_path):
    dice, events = random.Random(3), []
    for run in range(13):
        thread = dice.randrange(3)
        events += [span("Session", "model_run", 1000 * run, 600, tid=thread)]
        events += [span("Node", "n_kernel_time", 1000 * run + 5, 500, tid=thread, op_name="Add")]
    found = account(save(tmp_path / "t.json", events))
    assert (found.latencies, found.rows) == ([600] * 12, {"n": 500})
