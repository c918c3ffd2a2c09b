"""Work that has no event of the usual kind still has its row."""

import json

import harness
import numpy as np
import onnxruntime
import pytest
from made_traces import Program, account, save, span
from onnx import TensorProto, helper
from onnxruntime import quantization


def steps(count, **options):
    program = Program(**options)
    for step in range(count):
        with program.range(f"ProfilerStep#{step}"):
            yield program, step


def comes_back(trace):
    """Its account, which its export must have too."""
    harness.opscope("export", trace, "-o", trace.with_name("export.json"), "--force")
    found, again = account(trace), account(trace.with_name("export.json"))
    assert (again.rows, again.latencies) == (found.rows, found.latencies)
    return found


def test_a_compiled_region_has_the_time_of_its_generated_code(tmp_path):
    for program, _ in steps(5):
        with program.range("Torch-Compiled Region: 2/0", "cpu_op"):
            program.now += 10
            with program.range("## Call CompiledFxGraph fq7x ##"):
                program.now += 790
                program.call("aten::bmm", 150)
        with (
            program.range(
                "autograd::engine::evaluate_function: CompiledFunctionBackward", "cpu_op"
            ),
            program.range("CompiledFunctionBackward", "cpu_op"),
        ):
            program.now += 1300
    assert comes_back(save(tmp_path / "t.json", program.events)).rows == {
        "Torch-Compiled Region: 2/0": 800,
        "aten::bmm": 150,
        "CompiledFunctionBackward": 1300,
    }


def test_the_hosts_work_has_the_time_in_which_the_device_waits_for_it(tmp_path):
    for program, _ in steps(5):
        with program.range("decode"):
            program.now += 2000
        program.launch("aten::conv2d", 518)  # it runs for 500 us after its call
        program.call("torchvision::nms", 800)
    found = comes_back(save(tmp_path / "t.json", program.events))
    assert found.rows == {"decode": 2000, "aten::conv2d": 518, "torchvision::nms": 300}
    assert found.figures["idle_ns"] == 12_000


@pytest.mark.parametrize(
    ("call", "work"),
    [
        ("xpu_runtime", "kernel"),
        ("xpu_driver", "kernel"),
        ("mtia_runtime", "mtia_ccp_events"),
        ("privateuse1_runtime", "kernel"),
    ],
)
def test_other_devices_read_as_cuda_does(tmp_path, call, work):
    for program, _ in steps(4):
        program.launch("aten::mm", 700)
    names = {"cuda_runtime": call, "kernel": work}
    events = [event | {"cat": names.get(event["cat"], event["cat"])} for event in program.events]
    events += [span("mtia_ccp_events", "event_record_and_wait", program.now, 9000, 0, 2)]
    found = account(save(tmp_path / "t.json", events))
    assert (found.rows, found.latencies) == ({"aten::mm": 700}, [712, 700, 700, 700])


@pytest.mark.parametrize("lost", [{"ts": 0, "dur": 0}, {"ts": 0}, {"dur": -5}, {"dur": None}])
@pytest.mark.parametrize(("spoiled", "runs"), [({2, 3, 7}, 5), (set(range(8)), 8)])
def test_a_kernel_without_a_time_is_not_free(tmp_path, lost, spoiled, runs):
    for program, step in steps(8):
        for turn in range(2):
            program.launch("aten::mm", 250)
            if turn and step in spoiled:
                program.events[-1] |= lost
        program.synchronize()
    found = account(save(tmp_path / "t.json", program.events))
    assert (found.rows, found.latencies) == ({"aten::mm": 500}, [512] * runs)
    assert found.figures["untimed_kernels"] == len(spoiled)
    assert f"have no time: {len(spoiled)};" in found.warnings[0]


def test_no_python_frame_is_imported(tmp_path):
    for program, _ in steps(3):
        with (
            program.range("private/train.py(12): epoch", "python_function"),
            program.range("nn.Module: Linear_0", "python_function"),
        ):
            program.call("aten::linear", 40)
    found = account(save(tmp_path / "t.json", program.events))
    assert (found.rows, found.figures["python_frames"]) == ({"Linear_0/aten::linear": 40}, 3)
    assert b"train.py" not in found.profile.read_bytes()


def node(name, kind, ts, dur, provider):
    provider += "ExecutionProvider"
    return span("Node", f"{name}_kernel_time", ts, dur, op_name=kind, provider=provider)


@pytest.mark.parametrize("names_parents", [True, False])
def test_a_cuda_session_with_a_loop_and_a_node_on_the_cpu(tmp_path, names_parents):
    events = []
    for now in range(1000, 9000, 2000):
        events += [span("Session", "model_run", now, 1500), node("loop", "Loop", now, 700, "CPU")]
        for name, at, us in (("a", 0, 200), ("b", 300, 400)):
            parent = {"parent_name": f"{name}_kernel_time"} if names_parents else {}
            events += [node(name, "MatMul", now + at, 300, "CUDA")]
            events += [
                span("Kernel", "gemm", now + at + 50, us, -1, -1, op_name="MatMul", **parent)
            ]
        events += [node("unique", "Unique", now + 700, 790, "CPU")]
    found = comes_back(save(tmp_path / "t.json", events))
    assert found.rows == {"a": 200, "b": 400, "unique": 790}


def xla_events(device, lines, steps=6):
    def named(what, name, pid, tid=0):
        return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}

    events = [named("process_name", device, 3), named("process_name", "/host:CPU", 9)]
    events += [named("thread_name", name, 3, tid) for tid, name in enumerate(lines)]
    for step in range(steps):
        now, start = 100 + 50 * step, 120 + 900 * step  # the device lags
        events += [span("", "fit", now, 50, 9, 1, step_num=str(step))]
        events += [span("", "$core.py:7 bind", now, 45, 9, 1), span("", "Execute", now, 40, 9, 1)]
        events += [span("", f"{step}", start, 900, 3, 0), span("", "while.1", start, 900, 3, 1)]
        for i, (name, at, us) in enumerate([("dot.3", 0, 600), ("fusion.8", 600, 300)]):
            events += [span("", name, start + at, us, 3, 1)]
            if len(lines) > 2:
                link = {"correlation_id": str(2 * step + i + 1)}
                events += [span("", "cuLaunchKernel", now + 5 + 5 * i, 3, 9, 1, **link)]
                events += [span("", "k", start + at, us, 3, 2, hlo_op=name, **link)]
    return [{k: v for k, v in event.items() if k != "cat"} for event in events] + [{}]


@pytest.mark.parametrize(
    ("device", "lines"),
    [
        ("/device:GPU:1", ["Steps", "XLA Ops", "Stream #7(Compute)"]),
        ("/device:TPU:0", ["Steps", "XLA Ops"]),
    ],
)
def test_xla_counts_each_instruction_once(tmp_path, device, lines):
    found = account(save(tmp_path / "t.json", xla_events(device, lines)))
    assert found.rows == {"dot.3": 600, "fusion.8": 300}
    assert (sum(found.latencies), len(found.latencies)) == (5420, 6)
    assert (found.warnings, found.figures["python_frames"]) == ([], 6)


def profile_of(model, inputs):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(model)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    for _ in range(6):
        session.run(None, inputs)
    return model.parent / session.end_profiling()


def test_the_nodes_of_a_branch_have_onnxruntimes_own_times(tmp_path):
    def branch(*kinds):
        names = ["x", *kinds]
        nodes = [helper.make_node(k, [names[i]], [k], k.lower()) for i, k in enumerate(kinds)]
        result = helper.make_tensor_value_info(kinds[-1], TensorProto.FLOAT, None)
        return helper.make_graph(nodes, "branch", [], [result])

    branches = {"then_branch": branch("Erf", "Softmax"), "else_branch": branch("Neg")}
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["top"], "top", keepdims=0),
        helper.make_node("Cast", ["top"], ["c"], "cast", to=TensorProto.BOOL),
        helper.make_node("If", ["c"], ["y"], "choose", **branches),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [64, 512])
    trace = profile_of(model, {"x": np.ones((64, 512), np.float32)})
    events = json.loads(trace.read_text())

    def mean(name):
        return np.mean([e["dur"] for e in events if e["name"] == f"{name}_kernel_time"][1:])

    expected = {name: mean(name) for name in ("top", "cast", "erf", "softmax")}
    expected["choose"] = mean("choose") - mean("erf") - mean("softmax")
    assert account(trace).rows == pytest.approx(expected)


class OneBatch(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_int8_layers_match_their_f32_layers_whatever_onnxruntime_calls_them(tmp_path, form):
    dice, nodes, weights, last = np.random.default_rng(0), [], {}, "x"
    for layer, (inputs, outputs) in enumerate([(16, 48), (48, 24), (24, 64), (64, 64)]):
        weights[f"w{layer}"] = dice.normal(size=(outputs, inputs, 3, 3)).astype(np.float32)
        conv, act = f"/l{layer}/Conv", f"/act{layer}/Relu"
        nodes += [helper.make_node("Conv", [last, f"w{layer}"], [last := f"{conv}_output_0"], conv)]
        nodes += [helper.make_node("Relu", [last], [last := f"{act}_output_0"], act)]
    nodes += [helper.make_node("Flatten", [last], ["y"], "flat")]
    model = harness.save_model(tmp_path / "f32.onnx", nodes, [1, 16, 20, 20], weights)
    inputs = {"x": dice.normal(size=(1, 16, 20, 20)).astype(np.float32)}
    quantization.quantize_static(
        model,
        tmp_path / "int8.onnx",
        OneBatch(inputs),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
    )
    traces = profile_of(model, inputs), profile_of(tmp_path / "int8.onnx", inputs)
    layers = harness.report(traces[0])["builds"][0]["operators"]
    f32 = {op["name"]: op["ms"] for op in layers if "Conv" in op["type"]}
    rows = harness.report(*traces)["comparisons"][0]["ops"]
    convolutions = sorted((row for row in rows if "Conv" in row["type"]), key=lambda r: r["name"])
    assert [row["type"] for row in convolutions] == ["QLinearConv"] * 4
    assert [row["baseline_ms"] for row in convolutions] == pytest.approx(
        [ms for _, ms in sorted(f32.items())]
    )
