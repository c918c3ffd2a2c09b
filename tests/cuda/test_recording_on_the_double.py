"""Recordings on the double, whose every kernel and copy claims 100 ns, and its planted faults."""

import json

import harness
import numpy as np
import pytest
from onnx import helper

WORK_NS = 100
CUDA = ("--build", "gpu:backend=cuda")


@pytest.fixture
def mixed(tmp_path):
    """Atan has no kernel on the GPU."""
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["conv"], "conv", pads=[1, 1, 1, 1]),
        helper.make_node("MaxPool", ["conv"], ["pool"], "pool", kernel_shape=[4, 4]),
        helper.make_node("Flatten", ["pool"], ["flat"], "flat"),
        helper.make_node("Atan", ["flat"], ["atan"], "atan"),
        helper.make_node("MatMul", ["atan", "m"], ["y"], "dense"),
    ]
    random = np.random.default_rng(0)
    shapes = {"w": (5, 2, 3, 3), "b": (5,), "m": (5, 3)}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    return harness.save_model(tmp_path / "mixed.onnx", nodes, [1, 2, 4, 4], weights)


def record(model, *flags, fault="", status=0):
    profile = model.with_name("p.opscope")
    flags = (*flags, "--seconds", 0.01, "-o", profile)
    done = harness.opscope("record", model, *flags, env={"OPSCOPE_DOUBLE": fault}, status=status)
    return profile, done


def test_an_operator_takes_the_time_of_its_kernels(mixed):
    profile, done = record(mixed, *CUDA)
    rows = harness.query(
        profile,
        "SELECT name, type, min(median_ns), max(median_ns) FROM operators "
        "JOIN operator_times USING (case_id, build, op_id) GROUP BY op_id",
    )
    launches = {"conv Conv": 4, "flat Flatten": 0, "atan Atan": 0}
    assert [f"{name} {kind}" for name, kind, *_ in rows] == [
        *("x to GPU ToDevice", "conv Reorder", "conv Conv", "pool MaxPool", "flat Flatten"),
        *(
            "flat to host ToHost",
            "atan Atan",
            "atan to GPU ToDevice",
            "dense MatMul",
            "y to host ToHost",
        ),
    ]
    for name, kind, least, most in rows:
        if count := launches.get(f"{name} {kind}", 1):
            assert least == most == count * WORK_NS, name
    assert "run on the CPU: 1 Atan" in done.stderr
    build = harness.report(profile)["builds"][0]
    assert build["versions"]["gpu timing"] == "CUPTI"
    assert build["options"]["tf32"] == "off"
    figures = build["figures"]
    assert (figures["launches"], figures["busy_ns"]) == (11, 11 * WORK_NS)
    assert figures["dropped_records"] == figures["untimed_records"] == 0
    assert figures["peak_device_bytes"] > 32 << 20  # cuBLAS's workspace, and a little more
    assert min(figures["idle_ns"], figures["launch_ns"]) > 0
    order = harness.query(profile, "SELECT profiled FROM runs WHERE trial = 0 ORDER BY run")
    assert order == sorted(order) != order[::-1]


def test_each_kernel_lies_after_its_call_within_its_operator(mixed, tmp_path):
    profile, _ = record(mixed, *CUDA)
    joined = """
        SELECT k.kind, k.track, k.details, k.op_id = c.op_id, k.start_ns >= c.start_ns,
               c.start_ns BETWEEN o.start_ns AND o.start_ns + o.duration_ns
        FROM gpu_events k LEFT JOIN gpu_events c
            ON (c.trial, c.run, c.event_id) = (k.trial, k.run, k.launcher_id)
        LEFT JOIN events o ON (o.trial, o.run, o.op_id, o.kind) = (k.trial, k.run, k.op_id, 'op')
        WHERE k.kind != 'api'"""
    harness.opscope("export", profile, "--anonymize", "-o", tmp_path / "small.opscope")
    for path in (profile, tmp_path / "small.opscope"):
        rows = harness.query(path, joined)
        runs = harness.query(path, "SELECT DISTINCT trial, run FROM events")
        assert len(rows) == 11 * len(runs) > 0
        for kind, track, details, *in_order in rows:
            assert (track, in_order) == ("GPU / stream 7", [1, 1, 1])
            wanted = {"grid", "block", "registers per thread", "shared memory"}
            assert set(json.loads(details)) == (wanted if kind == "kernel" else {"bytes"})
    names = harness.query(profile, "SELECT DISTINCT name FROM gpu_events WHERE kind = 'api'")
    assert sorted(names) == [("cudaLaunchKernelExC",), ("cudaMemcpyAsync",)]
    harness.opscope("export", profile, "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    calls = {event["bind_id"] for event in events if event.get("flow_out")}
    assert {event["bind_id"] for event in events if event.get("flow_in")} == calls != set()


def test_the_gpu_against_the_cpu(mixed):
    profile, done = record(
        mixed, "--build", "cpu:default", *CUDA, "--build", "backend=cuda,quant=shifted"
    )
    report = harness.report(profile)
    same, quantized = report["comparisons"]
    assert same["outputs"][0]["max_abs"] < 1e-5
    assert 20 < quantized["outputs"][0]["sqnr_db"] < 60
    added = [(row["name"], row["type"]) for row in same["ops"] if row["verdict"] == "added"]
    assert sorted(added) == [
        ("atan to GPU", "ToDevice"),
        ("flat to host", "ToHost"),
        ("x to GPU", "ToDevice"),
        ("y to host", "ToHost"),
    ]
    conv = next(row for row in quantized["ops"] if "Conv" in row["type"])
    assert 20 < conv["accuracy"]["added_db"] < 60
    assert conv["accuracy"]["saturated"] == 0
    assert "GPU memory" in done.stdout


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no-cupti", "MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"),
        ("without=libcupti.so.13", "was not found (`pip install nvidia-cuda-cupti` has it)"),
        ("other-clock", "not on CUPTI's own clock"),
        ("late", "outside the time in which the host waited for it"),
        ("no-marks", "not tied to the operator that asked for it"),
    ],
)
def test_where_cupti_fails_events_serve(mixed, fault, words):
    profile, done = record(mixed, *CUDA, fault=fault)
    assert f"{words}; operators are timed by CUDA events" in done.stderr
    assert "CUPTI failed in 8 of" not in done.stdout
    assert harness.report(profile)["builds"][0]["versions"]["gpu timing"] == "CUDA events"
    timed = harness.query(
        profile, "SELECT DISTINCT type FROM gpu_events JOIN operators USING (op_id) ORDER BY 1"
    )
    assert [kind for (kind,) in timed] == [
        "Conv",
        "MatMul",
        "MaxPool",
        "Reorder",
        "ToDevice",
        "ToHost",
    ]


def test_cupti_is_loaded_only_to_profile(mixed, tmp_path):
    env = {"LD_DEBUG": "files"}
    ran = harness.opscope("run", mixed, *CUDA, "--save", tmp_path / "out", env=env)
    assert "libcudnn" in ran.stderr
    assert "libcupti" not in ran.stderr
    assert "libcupti" in harness.opscope("info", "--check-gpu", env=env, status=None).stderr


def test_each_trial_has_the_clocks(mixed):
    profile, done = record(mixed, "--build", "cpu:default", *CUDA)
    rows = harness.query(
        profile, "SELECT build, value FROM trial_figures WHERE name = 'gpu_sm_mhz'"
    )
    cpu, gpu = harness.report(profile)["builds"]
    assert rows == [("gpu", 2000)] * gpu["trials"]
    assert cpu["gpu"] is None
    assert (gpu["gpu"]["lowest_memory_mhz"], gpu["gpu"]["highest_celsius"]) == (2600, None)
    assert "gpu ran on a test double at 2000 MHz, of at most 2000." in done.stdout
    assert "throttled" not in done.stdout


def test_throttling_is_told(mixed, tmp_path):
    profile, done = record(mixed, *CUDA, fault="throttled")
    harness.opscope("export", profile, "--anonymize", "-o", tmp_path / "small.opscope")
    for path in (profile, tmp_path / "small.opscope"):
        gpu = harness.report(path)["builds"][0]["gpu"]
        assert (gpu["throttling"], gpu["highest_sm_mhz"]) == ({"power": 8}, 1300)
    words = "In 8 of the 8 trials of gpu the GPU was throttled by its power cap"
    assert words in " ".join(done.stdout.split())
    harness.opscope("export", profile, "-o", tmp_path / "report.html")
    assert words in (tmp_path / "report.html").read_text()


def test_a_trial_that_fell_back_to_events_is_told(mixed):
    profile, _ = record(mixed, *CUDA)
    harness.query(
        profile, "UPDATE trial_figure SET value = 1 WHERE trial = 2 AND name LIKE '%events'"
    )
    assert "CUPTI failed in 1 of the 8 trials" in harness.opscope("compare", profile).stdout


def test_without_nvml_there_are_no_clocks(mixed):
    profile, done = record(mixed, *CUDA, fault="without=libnvidia-ml.so.1")
    assert harness.report(profile)["builds"][0]["gpu"]["highest_sm_mhz"] is None
    assert "MHz" not in done.stdout


def test_a_gpu_for_one_process_takes_one_build(mixed):
    exclusive = f"exclusive={mixed}"
    builds = ("--build", "cpu:default", "--build", "gpu:backend=cuda,quant=signed")
    profile, _ = record(mixed, *builds, fault=exclusive)
    gpu = harness.report(profile)["builds"][1]
    assert gpu["figures"]["peak_flops"] > 0
    assert gpu["outputs_against_f32"][0]["sqnr_db"] > 20
    _, done = record(
        mixed, *builds, *("--build", "backend=cuda"), "--force", fault=exclusive, status=4
    )
    assert "exclusive-process mode, and another process has it" in done.stderr


def test_dropped_records_are_counted_and_told(mixed):
    profile, done = record(mixed, *CUDA, fault="drop")
    dropped = harness.report(profile)["builds"][0]["figures"]["dropped_records"]
    assert dropped > 0
    assert f"lost {dropped:.0f} of its records" in done.stdout


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no-driver", "there is no NVIDIA driver"),
        ("old-driver", "the NVIDIA driver is for CUDA 11.4"),
        ("no-device", "there is an NVIDIA driver, but no CUDA device"),
    ],
)
def test_what_is_missing_costs_only_its_build(mixed, fault, words):
    flags = (*CUDA, "--save", mixed.with_name("out"))
    assert words in harness.error_of("run", mixed, *flags, status=4, env={"OPSCOPE_DOUBLE": fault})
    profile, done = record(mixed, "--build", "default", *CUDA, fault=fault, status=4)
    assert words in done.stderr
    assert [build["trials"] for build in harness.report(profile)["builds"]] == [8, 0]


def test_a_missing_library_and_too_little_memory_are_named(mixed, tmp_path):
    flags = (*CUDA, "--save", tmp_path / "out")
    absent = {"OPSCOPE_CUDA_LIBRARY": str(tmp_path / "absent.so")}
    assert "absent.so is missing" in harness.error_of("run", mixed, *flags, status=4, env=absent)
    large = ("op:Relu", "--shape", "1000x1000", *flags)
    error = harness.error_of("run", *large, env={"OPSCOPE_DOUBLE": "memory=5000000"})
    assert "the plan needs 8 MiB of GPU memory" in error
    assert "needs backend=cuda" in harness.error_of("run", mixed, "--build", "tf32=on", *flags[2:])


def test_every_status_is_checked(mixed, tmp_path):
    """Fails the first call, then the second, and so on. Only the last frees go untold."""
    statuses = []
    while statuses[-20:] != [0] * 20:
        flags = (*CUDA, "--save", tmp_path / "out", "--force")
        fault = {"OPSCOPE_DOUBLE": f"fail={len(statuses) + 1}"}
        done = harness.opscope("run", mixed, *flags, status=None, env=fault)
        statuses.append(done.returncode)
        assert (" failed in " in done.stderr) == (done.returncode == 4)
    assert statuses == [4] * (len(statuses) - 20) + [0] * 20
    assert len(statuses) > 50


def test_a_study_times_a_single_operator_without_its_copies(tmp_path):
    study = {
        "title": "Widths",
        "builds": ["index=32", "index=64"],
        "tables": [{"title": "Sum", "models": "op:Add", "shapes": ["A=4x5", "B=5"]}],
    }
    (tmp_path / "study.json").write_text(json.dumps(study))
    flags = ("--backend", "cuda", "--seconds", 0.01, "-o", tmp_path / "p.opscope")
    harness.opscope("study", tmp_path / "study.json", *flags)
    (table,) = harness.report(tmp_path / "p.opscope")["study"]["tables"]
    assert table["rows"][0][1:3] == [f"{WORK_NS} ns"] * 2
    assert "without the copies" in table["conclusion"]
