"""What each profiler's events become."""

import json
import random

import harness
import numpy as np
import onnxruntime
import pytest
from made_traces import (
    BASE,
    events_of,
    imported,
    kernel,
    launch,
    operator_us,
    pytorch_events,
    save,
    save_nsight,
    span,
    spans_of,
)
from scipy import stats

KERNELS = (
    "SELECT e.name, trial, o.name, o.type FROM events e JOIN operators o USING (op_id) "
    "WHERE kind = 'kernel' ORDER BY 1, 2"
)


def test_a_kernel_belongs_to_the_outermost_operator_and_to_the_step_that_launched_it(tmp_path):
    trace = save(tmp_path / "t.json", pytorch_events(2))
    assert harness.query(imported(trace)[0], KERNELS) == [
        ("void gemm<float>(float*)", 0, "aten::linear", "aten::linear"),
        ("void gemm<float>(float*)", 1, "aten::linear", "aten::linear"),
        ("void relu<4>(float*)", 0, "aten::relu", "aten::relu"),
        ("void relu<4>(float*)", 1, "aten::relu", "aten::relu"),
    ]
    assert operator_us(trace) == {"aten::linear": 40, "aten::relu": 5}
    build = harness.report(trace)["builds"][0]
    assert (build["runs"], build["latency_ms"]["p50"]) == (2, 0.203)
    assert build["operators"][0]["implementation"] == "gemm"
    assert [tensor["shape"] for tensor in build["operators"][0]["inputs"]] == [[8, 16], [32, 16]]


def test_graphs_missing_launches_and_a_device_clock_that_is_ahead(tmp_path):
    events = [span("cpu_op", "aten::replay", 100, 50), launch(110, 1), launch(200, 2)]
    events += [kernel("early", 105, 1, 1), kernel("late", 9_000_000, 2, 1)]
    events += [kernel("bare", 300, 4, 2), kernel("orphan", 400, 8, 3)]
    assert operator_us(save(tmp_path / "t.json", events)) == {
        "aten::replay": 3,
        "bare": 4,
        "unattributed/orphan": 8,
    }


def test_the_2021_schema_reads_as_the_later_one(tmp_path):
    old = {"cuda_runtime": "Runtime", "kernel": "Kernel"}
    events = [
        event | {"cat": old.get(event["cat"], "Operator"), "tid": f"stream {event['tid']}"}
        for event in pytorch_events()
    ]
    events.append(span("Trace", "PyTorch Profiler (0)", BASE - 999, 9999, "Traces", "PyTorch"))
    then, now = save(tmp_path / "a.json", events), save(tmp_path / "b.json", pytorch_events())
    assert operator_us(then) == operator_us(now)
    assert spans_of(imported(then)[0]) == spans_of(imported(now)[0])


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_records_changes_nothing(tmp_path, seed):
    events = pytorch_events(40)
    expected = events_of(imported(save(tmp_path / "a.json", events))[0])
    for event in [event for event in events if event["cat"] == "cpu_op"][::2]:
        events.append(event | {"ph": "E", "ts": event["ts"] + event.pop("dur")})
        event["ph"] = "B"
    random.Random(seed).shuffle(events)
    assert events_of(imported(save(tmp_path / "b.json", events))[0]) == expected


def test_nanoseconds_survive_beside_a_time_since_1970(tmp_path):
    times = [(f"{BASE}.001", "0.002"), (f"{BASE + 1}.9994", "1e-3"), (f'"{BASE + 3}"', "2.5E1")]
    records = [f'{{"ph":"X","name":"a","ts":{ts},"dur":{dur}}}' for ts, dur in times]
    (tmp_path / "t.json").write_text(f"[{','.join(records)}]")
    profile, _ = imported(tmp_path / "t.json")
    assert spans_of(profile) == [("a", 0, 2), ("a", 1998, 1), ("a", 2999, 25_000)]


def test_beginnings_and_ends_that_do_not_pair_are_counted(tmp_path):
    edges = [("E", "x", 0), ("B", "a", 1), ("B", "b", 2), ("E", "", 5), ("X", "c", 9)]
    events = [{"ph": ph, "name": name, "ts": ts, "pid": 1, "tid": 1} for ph, name, ts in edges]
    events += [{"ph": "b", "name": "far", "ts": 3, "pid": 1, "id": 2**64 - 1}]
    events += [{"ph": "e", "name": "far", "ts": 7, "pid": 2, "id": 2**64 - 1}]
    profile, warnings = imported(save(tmp_path / "t.json", events))
    assert spans_of(profile) == [
        ("a", 0, 8000),
        ("b", 1000, 3000),
        ("c", 8000, 0),
        ("far", 2000, 4000),
    ]
    assert len(warnings) == 3
    for words in ("no beginning: 1", "until the trace does: 1", "taken as instants: 1"):
        assert any(warning.endswith(words) for warning in warnings)


def test_a_trace_without_operators_is_split_by_self_time(tmp_path):
    events = [span("", "outer", 0, 100), span("", "inner", 10, 30), span("", "leaf", 15, 5)]
    assert operator_us(save(tmp_path / "t.json", events)) == {"outer": 70, "inner": 25, "leaf": 5}


def test_mxnet_counts_each_operator_once(tmp_path):
    events = [
        {
            "name": "Convolution",
            "cat": "operator",
            "ph": ph,
            "ts": ts,
            "pid": pid,
            "tid": 2**63 + 5,
            "id": 2**63 + 5,
        }
        for ph, ts, pid in [("B", 1, 0), ("E", 31, 0), ("b", 2, 2**63), ("e", 30, 2**63)]
    ]
    assert operator_us(save(tmp_path / "t.json", events)) == {"Convolution": 30}


def test_tensorflow_counts_each_kernel_once(tmp_path):
    names = ["/job:localhost/gpu:0 Compute", "/gpu:0/stream:all Compute", "/gpu:0/stream:9 Compute"]
    events = []
    for pid, name in enumerate(names):
        events.insert(0, {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        events.append(span("Op", "MatMul", 5, 7 if pid else 2, pid) | {"args": {"name": "dense"}})
    assert operator_us(save(tmp_path / "t.json", events)) == {"dense": 7}


def test_onnxruntime_as_it_is_today(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(harness.small_model(tmp_path / "m.onnx"), options)
    for _ in range(12):
        session.run(None, {"x": np.ones((64, 32), np.float32)})
    trace = tmp_path / session.end_profiling()
    events = json.loads(trace.read_text())
    profile, warnings = imported(trace)
    cold, *runs = [event["dur"] * 1000 for event in events if event["name"] == "model_run"]
    assert not warnings
    assert harness.query(profile, "SELECT max(first_run_ns) FROM trials") == [(cold,)]
    assert harness.query(profile, "SELECT latency_ns FROM runs ORDER BY trial") == [
        (ns,) for ns in runs
    ]
    for name, kind in [("first", "MatMul"), ("relu", "Relu"), ("second", "Gemm")]:
        times = [(e["dur"] * 1000,) for e in events if e["name"] == f"{name}_kernel_time"]
        assert times[1:] == harness.query(
            profile,
            "SELECT median_ns FROM operator_times JOIN operators USING (op_id) "
            f"WHERE name = '{name}' AND type = '{kind}' ORDER BY trial",
        )


def test_nsight_keeps_the_correlations_of_two_processes_apart(tmp_path):
    def global_id(process, thread=0):
        return 1 << 48 | process << 24 | thread

    def nvtx(process, text, text_id=None, end=900):
        place = {"globalTid": global_id(process, 1), "eventType": 59}
        return {"start": 100, "end": end, "text": text, "textId": text_id} | place

    def work(process, length, correlation=5):
        place = {"globalPid": global_id(process), "deviceId": 0, "streamId": 7}
        return {
            "start": 950,
            "end": 950 + length,
            "correlationId": correlation,
            "shortName": 3,
        } | place

    trace = save_nsight(
        tmp_path / "report.bin",
        StringIds=[{"id": i, "value": v} for i, v in enumerate(["", "aten::mul", "cuLaunch", "k"])],
        NVTX_EVENTS=[
            nvtx(1, "aten::add, seq = 3, op_id = 9"),
            nvtx(2, None, 1),
            nvtx(2, "open", end=None),
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            {
                "start": 200,
                "end": 300,
                "globalTid": global_id(p, 1),
                "correlationId": 5,
                "nameId": 2,
            }
            for p in (1, 2)
        ],
        CUPTI_ACTIVITY_KIND_KERNEL=[work(1, 1000), work(2, 2000), work(2, 4000, 6)],
    )
    assert operator_us(trace) == {"aten::add": 1, "aten::mul": 2, "unattributed/k": 4}
    assert "never end" in imported(trace)[1][0]


def test_trtexec_layers_match_through_the_nodes_that_they_fuse(tmp_path):
    def layers(path, count, times):
        records = [{"name": name, "timeMs": ms * count} for name, ms in times.items()]
        path.write_text(json.dumps([{"count": count}, *records]))
        return path

    before = layers(tmp_path / "a.json", 10, {"Conv_0": 2, "PWN(Relu_1, Mul_2)": 1, "Gemm_3": 4})
    reformat = "Reformatting CopyNode for Input Tensor 0 to Gemm_3"
    after = layers(
        tmp_path / "b.json", 4, {"Conv_0 + Relu_1 + Mul_2": 1, reformat: 0.5, "Gemm_3": 4}
    )
    (comparison,) = harness.report(before, after)["comparisons"]
    assert [(op["nodes"], op["baseline_ms"], op["candidate_ms"]) for op in comparison["ops"]] == [
        (["Conv_0", "Relu_1", "Mul_2"], pytest.approx(3), pytest.approx(1)),
        (["Gemm_3"], pytest.approx(4), pytest.approx(4.5)),
    ]
    assert comparison["total"]["ratio"] == pytest.approx(5.5 / 7)
    assert comparison["total"]["low"] is None


def test_a_trtexec_layer_with_no_name_keeps_its_time(tmp_path):
    (tmp_path / "t").write_text('[{"count": 2}, {"timeMs": 4}, {"name": "a", "averageMs": 1}]')
    assert operator_us(tmp_path / "t") == {"": 2000, "a": 1000}


def calls(*names, start=0):
    return [span("cpu_op", name, start + 10 * i, 8) for i, name in enumerate(names)]


def ranges(name, count):
    return [span("user_annotation", name.format(i), 30 * i, 29) for i in range(count)]


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        (calls(*"aab" * 5), 5),
        (calls(*"aabbcc"), 1),
        (calls("embed", *"ab" * 12, "head"), 1),
        (calls(*"abcdefghijkl") + ranges("train step {}", 4), 4),
        (calls(*"abcdefghijkl") + ranges("predict", 4), 4),
        (calls(*"abcdefghijkl") + ranges("layer {}", 4), 1),
        (calls(*"abcdefghi") + ranges("ProfilerStep#{}", 4), 3),
    ],
)
def test_iterations_are_found_only_where_there_are_some(tmp_path, events, runs):
    assert harness.report(save(tmp_path / "t.json", events))["builds"][0]["runs"] == runs


def test_repeats_give_welchs_interval_labelled_unpaired(tmp_path):
    times = [
        [dice.randint(low, low + 20) for _ in range(8)]
        for dice, low in ((random.Random(1), 40), (random.Random(2), 80))
    ]
    traces = [
        save(
            tmp_path / f"{i}.json", pytorch_events(8, us.__getitem__, lambda s, us=us: us[s] + 100)
        )
        for i, us in enumerate(times)
    ]
    for files in (traces, [imported(*traces)[0]]):
        result = harness.report(*files, "--drift", "0%")
        (comparison,) = result["comparisons"]
        assert not comparison["paired"]
        assert any("unpaired" in warning for warning in result["warnings"])
        for change, extra in ((comparison["total"], 100), (comparison["ops"][0], 0)):
            before, after = (np.add(us, extra, dtype=float) for us in times)
            for latencies in (before, after) if extra else ():
                latencies[0] += 6  # the first step alone is not hidden behind another's last kernel
            ratio = after.mean() / before.mean()
            test = stats.ttest_ind(after / after.mean(), before / before.mean(), equal_var=False)
            interval = ratio * np.exp(test.confidence_interval())
            assert (change["low"], change["high"]) == pytest.approx(interval)
            assert change["verdict"] == "slower"


def test_many_iterations_make_32_trials_and_keep_every_run(tmp_path):
    trace = save(tmp_path / "t.json", pytorch_events(700, lambda step: 40 + step % 3))
    build = harness.report(trace)["builds"][0]
    assert (build["trials"], build["runs"]) == (32, 700)
    assert operator_us(trace)["aten::linear"] == pytest.approx(40 + 699 / 700, abs=0.0005)


def test_calls_match_by_scope_and_shapes_and_then_by_type(tmp_path):
    def trace(path, batch, extra):
        layers = [("Linear_0", [4, 4]), ("", [batch, 1]), ("", [batch, 2]), ("", [9, 9])]
        events = calls(extra, start=500)
        for i, (module, shape) in enumerate(layers):
            events.append(
                span("cpu_op", "aten::mm", 100 * i + 1, 10 * 2**i, **{"Input Dims": [shape]})
            )
            if module:
                events.append(span("python_function", f"nn.Module: {module}", 100 * i, 99))
        return save(path, events)

    result = harness.report(
        trace(tmp_path / "a.json", 1, "old"), trace(tmp_path / "b.json", 8, "new")
    )
    rows = {
        op["name"]: (op["matched_by"], op["baseline_ms"]) for op in result["comparisons"][0]["ops"]
    }
    assert rows == {
        "Linear_0/aten::mm": ("name", pytest.approx(0.01)),
        "aten::mm": ("type", pytest.approx(0.06)),
        "aten::mm(9x9)": ("name", pytest.approx(0.08)),
        "old": (None, pytest.approx(0.008)),
        "new": (None, None),
    }


def test_an_operator_that_some_steps_lack_has_its_mean(tmp_path):
    def trace(path, steps_with_it):
        rare = [span("cpu_op", "rare", 30 * step + 12, 8) for step in steps_with_it]
        common = [
            span("cpu_op", "common", 30 * step, 5, **{"Input Dims": [[step + 1]]})
            for step in range(8)
        ]
        return save(path, ranges("ProfilerStep#{}", 8) + rare + common)

    traces = trace(tmp_path / "a.json", [3]), trace(tmp_path / "b.json", [1, 2, 6])
    result = harness.report(*traces, "--drift", "0%")
    rare, common = result["comparisons"][0]["ops"]
    assert (rare["baseline_ms"], rare["candidate_ms"]) == pytest.approx((0.001, 0.003))
    assert rare["low"] < 1 < rare["high"]
    assert (common["name"], common["verdict"]) == ("common", "same")
