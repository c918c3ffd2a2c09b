"""A marker in every string of a recording and of a trace reaches no anonymous export."""

import contextlib
import gzip
import json
import re
import shutil
import sqlite3

import harness
import onnx
import pytest
from made_traces import imported, pytorch_events, save, span

FORMS = ["html", "md", "csv", "json", "json.gz", "opscope"]
MARKER = "zebra7"


def exported(tmp_path, form, *arguments):
    harness.opscope("export", *arguments, "-o", tmp_path / f"out.{form}", "--force")
    return tmp_path / f"out.{form}"


def count_in(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return content.lower().count(MARKER.encode())


def marked(value):
    """With the marker in every string, and beside every key in another."""
    if isinstance(value, dict):
        more = {key: marked(item) for key, item in value.items()}
        return more | {marked(key): item for key, item in more.items()}
    if isinstance(value, list):
        return [marked(item) for item in value]
    return f"{value}_{MARKER}" if isinstance(value, str) else value


def marked_cell(text):
    return json.dumps(marked(json.loads(text))) if text[:1] in ("[", "{") else marked(text)


def plant(profile):
    """In each column of text that the file has, but events' kinds and their pages of numbers."""
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
    columns += "WHERE t.type = 'table' AND c.type = 'TEXT' AND c.name NOT IN ('kind', 'entries')"
    with contextlib.closing(sqlite3.connect(profile)) as database, database:
        database.create_function("marked", 1, marked_cell)
        database.execute("INSERT INTO warning VALUES('a warning')")
        database.execute("INSERT INTO case_label VALUES(1, 'a label')")
        database.execute("INSERT INTO score SELECT id, 'top1', 0, 1 FROM build")
        for table, column in database.execute(columns).fetchall():
            database.execute(f"UPDATE {table} SET {column} = marked({column})")
        database.execute("UPDATE build SET failure = '' WHERE id = 1")
    return profile


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    model = harness.small_model(folder / "net.onnx", ("head", "relu", "output"))
    int8 = ["quant=signed,keep-f32=head", "int8:quant=shifted,keep-f32=head", "fusion=off"]
    flags = {
        "inference": [word for build in ["default", *int8] for word in ("--build", build)],
        "training": ["--train", "--optimizer", "adam"],
    }
    for name, more in flags.items():
        harness.opscope(
            "record", model, *more, "--seconds", 0.1, "--threads", 1, "-o", folder / name
        )
    return folder


@pytest.fixture(scope="module")
def planted(recordings):
    inference = shutil.copy(recordings / "inference", recordings / "a")
    kernel = "INSERT INTO activity SELECT build_id, trial, run, 0, 1, 7, 0, 0, 9, NULL FROM run"
    harness.query(inference, f"{kernel} WHERE sampled")
    harness.query(
        inference, """INSERT INTO activity_label VALUES(1, 'kernel', 'k', '{"grid":"1"}')"""
    )
    training = shutil.copy(recordings / "training", recordings / "b")

    events = pytorch_events()
    now = events[0]["ts"]
    events += [
        span("python_function", "nn.Module: Linear_0", now + 5, 60),
        span("cpu_op", "autograd::engine::evaluate_function: Gate", now + 70, 9),
        span("user_annotation", "decode", now + 80, 9),
        span("Node", "n_kernel_time", now + 99, 9, op_name="Conv", provider="CPUExecutionProvider"),
        span("Kernel", "k", now + 99, 9, -1, -1, op_name="Conv", parent_name="n", bytes="9"),
        {"ph": "M", "name": "thread_name", "pid": 10, "tid": 10, "args": {"name": "main"}},
        {"ph": "M", "name": "process_name", "pid": 10, "args": {"name": "python"}},
    ]
    for event in events:
        event["args"] = marked(event["args"])
        if event["ph"] == "X":
            event["name"] = event["name"].replace("#", f"#{MARKER}") + f"_{MARKER}"
            event["tid"] = marked(str(event["tid"]))
    trace = save(recordings / f"{MARKER}.json", events, deviceProperties=[{"name": MARKER}])
    plain = imported(save(recordings / "plain.json", pytorch_events()))[0]
    harness.query(plain, """UPDATE build SET options = json_set(options, '$.x', 'y')""")
    return [plant(inference), plant(training), trace, plant(plain)]


@pytest.mark.parametrize("form", FORMS)
def test_no_marker_is_left(tmp_path, planted, form):
    for source in planted:
        assert count_in(exported(tmp_path, form, source)) > 0
        assert count_in(exported(tmp_path, form, source, "--anonymize")) == 0


def test_a_node_is_hidden_even_if_its_name_is_a_common_word(tmp_path, recordings):
    copy = exported(tmp_path, "opscope", recordings / "inference", "--anonymize")
    names = [name for (name,) in harness.query(copy, "SELECT build FROM builds")]
    assert sorted(name.partition("_")[0] for name in names) == [
        "build",
        "default",
        "fusion=off",
        "int8",
    ]
    assert "head" not in str(harness.query(copy, "SELECT * FROM builds, nodes, operators"))


@pytest.mark.parametrize("name", ["inference", "training"])
def test_what_opscope_itself_wrote_is_kept(tmp_path, recordings, name):
    copy = exported(tmp_path, "opscope", recordings / name, "--anonymize")
    for statement in (
        "SELECT type, implementation, keys FROM operator",
        "SELECT type, shape FROM node",
        "SELECT inputs_hash FROM model_case",
        "SELECT json_remove(options, '$.keep-f32'), model_hash FROM build",
        "SELECT name, value FROM build_figure UNION ALL SELECT name, value FROM operator_figure",
        "SELECT json_remove(settings, '$.loss-of') FROM training",
        "SELECT sqnr_db, cosine FROM output_errors",
    ):
        kept, all_of_it = (harness.query(file, statement) for file in (copy, recordings / name))
        assert sorted(kept, key=str) == sorted(all_of_it, key=str)


def test_a_librarys_types_are_kept_and_a_programs_classes_are_not(tmp_path):
    public = [schema.name for schema in onnx.defs.get_all_schemas()]
    public += re.findall(
        r"^\| `(\w+)`", harness.opscope("info", "--operators").stdout, re.MULTILINE
    )
    public += ["aten::scaled_dot_product_attention", "NativeLayerNormBackward0", "QLinearConv"]
    own = ["LinearAttentionFunction", "SparseAttentionBackward", "my::conv2d", "aten::moonshot"]
    events = [span("cpu_op", name, 10 * i, 5) for i, name in enumerate(public + own)]
    copy = exported(tmp_path, "opscope", save(tmp_path / "t.json", events), "--anonymize")
    types = {name for (name,) in harness.query(copy, "SELECT type FROM operators")}
    assert {name for name in types if not name.startswith("type_")} == set(public)
    figures = "SELECT name FROM build_figures WHERE name LIKE 'key%'"
    assert harness.query(copy, figures) == []
