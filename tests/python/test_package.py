"""The package `opscope`, without PyTorch."""

import gc
import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import harness
import numpy as np
import onnx
import opscope
import processes
import pytest
import regressions

QUICK = {"seconds": 0.01, "threads": 1}
# Its second argument is its latency in nanoseconds.
WORKER = """
import json, socket, sys
with socket.socket(fileno=3).makefile("rw") as channel:
    print('{"protocol": 1}', file=channel, flush=True)
    for request in map(json.loads, channel):
        reply = {"outputs": [], "latency_ns": [int(sys.argv[1])] * request.get("count", 0)}
        print(json.dumps(reply), file=channel, flush=True)
"""


def test_paths_protos_and_arrays_give_what_the_command_reports(model, tmp_path):
    doubled = onnx.load(model)
    for weights in doubled.graph.initializer[1:]:
        weights.CopyFrom(
            onnx.numpy_helper.from_array(2 * onnx.numpy_helper.to_array(weights), weights.name)
        )
    x = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)
    result = opscope.compare(
        {"file": model, "proto": opscope.Build(doubled, runtime="onnxruntime")}, inputs=x, **QUICK
    )
    [output] = result.comparisons[0].outputs
    assert output["max_abs"] == pytest.approx(abs(harness.oracle(model, {"x": x})[0]).max(), 1e-5)
    assert result.builds[1]["versions"]["python"] == sys.version.split()[0]

    result.save(tmp_path / "a.opscope")
    report = json.loads(harness.opscope("compare", tmp_path / "a.opscope", "--format=json").stdout)
    assert result.json == report == opscope.load(tmp_path / "a.opscope").json
    [comparison] = report["comparisons"]
    assert vars(result.total).items() <= comparison["total"].items()
    assert len(result.operators) == len(comparison["ops"]) > 1
    for row, entry in zip(result.operators, comparison["ops"], strict=True):
        assert vars(row).items() <= entry.items()
    printed = harness.opscope("compare", tmp_path / "a.opscope").stdout
    assert str(result).startswith(printed.partition("opscope view")[0])  # which names its own file
    turned = opscope.load(tmp_path / "a.opscope", baseline="proto", candidate="file")
    assert turned.total.ratio == pytest.approx(1 / result.total.ratio)
    assert os.fsencode(tmp_path) not in (tmp_path / "a.opscope").read_bytes()


def test_settings_and_keys_reach_the_command(model):
    builds = {
        "plain": opscope.Build(fusion=False),
        "int8": opscope.Build(quant="shifted", keep_f32=["first", "relu"]),
    }
    result = opscope.record(model, builds, dims={"batch": [2, 3]}, tolerance=0.07, **QUICK)
    assert [case["shapes"] for case in result.json["cases"]] == [{"x": [2, 32]}, {"x": [3, 32]}]
    assert result.json["tolerance"] == pytest.approx(0.07)
    assert result.builds[0]["options"]["fusion"] == "off"
    assert result.builds[1]["options"]["keep-f32"] == "first,relu"
    with pytest.raises(opscope.InputError, match="has 2 comparisons"):
        _ = result.total

    alone = opscope.record(model, shapes={"x": (4, 32)}, train={"optimizer": "adam"}, **QUICK)
    assert "Adam" in {row.type for row in alone.operators if row.phase == "update"}


def test_labels_may_be_arrays(model):
    x = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)
    labels = harness.oracle(model, {"x": x})[0].argmax(1)
    labels[:2] = (labels[:2] + 1) % 16
    result = opscope.record(model, inputs={"x": x}, labels=labels, **QUICK)
    assert result.builds[0]["scores"] == {"top1": 0.75}


def test_a_result_keeps_its_profile_for_as_long_as_it_lives(model, scratch, tmp_path):
    result = opscope.record(model, **QUICK)
    [page] = re.findall('srcdoc="([^"]*)"></iframe>$', result._repr_html_())
    result.save(tmp_path / "a.html")
    assert html.unescape(page) == (tmp_path / "a.html").read_text()
    for name in ("a.opscope", "b.html"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(opscope.InputError, match="exists"):
            result.save(tmp_path / name)
        assert (tmp_path / name).read_text() == "mine"
        result.save(tmp_path / name, force=True)
    assert len(list(scratch.iterdir())) == 1
    del result
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_what_was_measured_outlives_a_failed_build(model):
    with pytest.raises(opscope.RunError, match="build 'b'") as caught:
        opscope.compare({"a": model, "b": opscope.Build(worker="false")}, **QUICK)
    assert [build["trials"] > 0 for build in caught.value.result.builds] == [True, False]


def test_errors_have_the_commands_message(model, scratch, tmp_path):
    with pytest.raises(opscope.InputError) as caught:
        opscope.compare({"a": model, "b": opscope.Build(model, quant="float")})
    told = harness.error_of("record", model, "--build=b:quant=float", "-o", tmp_path / "p")
    assert told == f"opscope: error: {caught.value}"
    with pytest.raises(opscope.RunError, match="exited with status 1"):
        opscope.record(model, {"a": opscope.Build(worker="false")})
    for call, words in [
        (lambda: opscope.compare({"a": model, "b c": model}), "cannot name a build"),
        (lambda: opscope.compare({"a": model, "b": 3}), "a int is no model"),
        (lambda: opscope.compare([model, model]), "by name"),
        (lambda: opscope.record("--force"), "--force: .*"),
        (lambda: opscope.load(model), "model.onnx"),
    ]:
        with pytest.raises(opscope.InputError, match=words):
            call()
    with pytest.raises(TypeError, match="no setting 'quant'"):
        opscope.record(model, quant="shifted")
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_it_shows_progress_and_leaves_no_process(ending, model, scratch):
    script = f"""if True:
        import opscope, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        sys.modules["ipykernel"] = sys
        builds = {{"a": opscope.Build(), "b": opscope.Build(runtime="onnxruntime")}}
        opscope.record({str(model)!r}, builds, seconds=600, early_stop=False)"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as caller:
        shown = b""
        while b"trial" not in shown:
            more = caller.stderr.read1()
            assert more, shown
            shown += more
        [command] = processes.children_of(caller.pid)
        processes.wait_until(lambda: len(processes.members_of(command)) > 1)
        caller.send_signal(ending)
        said = caller.stderr.read()
    assert re.match(rb"\r\[[#-]+\] ", shown)
    if ending == signal.SIGINT:
        assert b"KeyboardInterrupt" in said
        assert not processes.is_alive(command)
        assert list(scratch.iterdir()) == []
    processes.wait_until(lambda: not processes.members_of(command))


def test_the_fixture_tells_a_regression_from_undecided(model, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    (tmp_path / "test_speed.py").write_text(f"""if True:
        import opscope, pytest
        def taking(ns):
            return opscope.Build({str(model)!r}, worker=f"{sys.executable} -S worker.py {{ns}}")
        def test_same(no_regression):
            no_regression({{"a": taking(10**6), "b": taking(10**6)}}, seconds=0.01, output="p")
        def test_slower(no_regression):
            no_regression({{"a": taking(10**6), "b": taking(11 * 10**5)}}, seconds=0.01)
        def test_in_two_files(no_regression):
            no_regression(opscope.load("p", "p", baseline="a", candidate="b"))""")

    def outcomes(*flags):
        command = [sys.executable, "-m", "pytest", "-p", "opscope.pytest_plugin", "-rA", *flags]
        told = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        return told.partition("short test summary")[2]

    told = outcomes("-vv")
    assert "PASSED test_speed.py::test_same" in told
    assert re.search(r"FAILED test_speed.py::test_slower - Failed: regression: .* 1\.100×", told)
    assert re.search("SKIPPED .*: undecided: .* neither shows nor rules out 5% more", told)
    told = outcomes("-vv", "--opscope-undecided=fail", "-k", "two")
    assert "FAILED test_speed.py::test_in_two_files - Failed: undecided" in told


def test_view_takes_the_window_if_there_is_one_and_else_a_browser(model, tmp_path, monkeypatch):
    result = opscope.record(model, **QUICK)
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("OPSCOPE_PROGRAM", shutil.copy(harness.OPSCOPE, tmp_path))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("BROWSER", raising=False)
    opened = []
    for program in ("xdg-open", "opscope-gui"):
        (folder / program).write_text(
            f'#!/bin/sh\nfor last; do :; done; echo "$last" >{tmp_path}/told'
        )
        (folder / program).chmod(0o755)
        result.view()
        opened.append((tmp_path / (tmp_path / "told").read_text().strip()).read_bytes())
    assert opened[0].startswith(b"<!DOCTYPE html>")
    assert opened[1].startswith(b"SQLite")


def test_explain_and_tune(tmp_path):
    planted = regressions.plant(tmp_path, "wider", 12, seed=0, heavy_blocks=1)
    models = {name: tmp_path / f"{name}.onnx" for name in ("before", "after")}
    [cause] = [c for c in opscope.explain(models, threads=1).causes if c.verdict == "cause"]
    assert (set(cause.nodes), cause.keys) == (planted.causes[0], ["model"])

    inputs = np.random.default_rng(0).normal(size=(20, 32)).astype(np.float32)
    model = onnx.load(harness.small_model(tmp_path / "m.onnx"))
    result = opscope.tune(model, inputs=inputs, min_sqnr=150, save=tmp_path / "t.onnx", **QUICK)
    assert (result.tuning["met"], result.tuning["budget"]["limit"]) == (False, 150)
    assert not (tmp_path / "t.onnx").exists()
    with pytest.raises(opscope.InputError, match="one budget"):
        opscope.tune(model, inputs=inputs)


def test_a_key_for_single_nodes_keeps_its_pattern(tmp_path):
    model = harness.small_model(tmp_path / "m.onnx", names=("dense_1,a", "relu", "dense_2"))
    build = opscope.Build(**{"quant@dense_1,a": "dynamic", "weight_bits@dense_1,a": 7})
    result = opscope.record(model, {"mix": build}, **QUICK)
    quantized = [op["name"] for op in result.builds[0]["operators"] if op["type"] == "QMatMul"]
    assert quantized == ["dense_1,a"]


def test_a_language_model_generates_and_meets_the_gates():
    builds = {"f32": opscope.Build(), "int4": opscope.Build(quant="int4")}
    result = opscope.record("zoo:decoder_tiny", builds, generate=3, prompt_tokens=[5, 9], **QUICK)
    sizes = [build["generation"] for build in result.builds]
    assert {(each["prompt_tokens"], each["new_tokens"]) for each in sizes} == {(5, 3), (9, 3)}
    assert result.gate(kl=10).status == "passed"
    assert result.gate(kl=1e-12).status == "failed"
    assert result.gate(cold_start="100000%").status == "passed"
    assert result.gate(p99="5%").status == "undecided"  # with so few runs
