"""Traces that were saved another way, cut short or spoiled, and files that are no traces."""

import codecs
import gzip
import json
import random
import re
import zlib

import harness
import pytest
from made_traces import events_of, imported, pytorch_events, save, save_nsight, span

COUNT = "SELECT count(*) FROM events"
SAVED_AS = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda text: b"".join(
        gzip.compress(p.encode()) for p in (text[:99], text[99:])
    ),
}


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    """Several of the reader's blocks long, with letters outside the basic plane all through."""
    events = pytorch_events(800, names=("层𝛼" * 150, "aten::relu"))
    trace = save(tmp_path_factory.mktemp("long") / "t.json", events, before={"a": '"]}'})
    return trace.read_text(), events_of(imported(trace)[0])


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_encoding_changes_nothing(tmp_path, long_trace, form):
    text, expected = long_trace
    (tmp_path / "trace").write_bytes(SAVED_AS[form](text))
    profile, warnings = imported(tmp_path / "trace")
    assert (events_of(profile), warnings) == (expected, [])


def test_a_trace_cut_anywhere_yields_its_whole_records(tmp_path):
    records = [json.dumps(event) for event in pytorch_events(2)]
    text = '{"traceEvents": [' + ",\n".join(records) + '], "traceName": "x"}'
    ends = [text.index(record) + len(record) for record in records]
    for length in [*range(ends[0], len(text), 53), ends[3], ends[3] + 1, len(text) - 1]:
        (tmp_path / "t.json").write_text(text[:length])
        profile, (warning,) = imported(tmp_path / "t.json")
        whole = sum(end <= length for end in ends)
        cut = sum(end - len(r) < length < end for end, r in zip(ends, records, strict=True))
        assert harness.query(profile, COUNT) == [(whole,)]
        assert warning.endswith(f"whole records: {whole}; records cut short: {cut}")


def test_a_truncated_gzip_yields_what_it_holds(tmp_path, long_trace):
    packed = gzip.compress(long_trace[0].encode())
    (tmp_path / "t.gz").write_bytes(packed[: len(packed) * 3 // 4])
    held = zlib.decompressobj(31).decompress(packed[: len(packed) * 3 // 4])
    profile, (warning,) = imported(tmp_path / "t.gz")
    assert harness.query(profile, COUNT) == [(len(re.findall(rb"\n  }", held)),)]
    assert "truncated" in warning


def test_a_spoiled_record_costs_only_itself(tmp_path):
    records = [json.dumps(span("", f"e{i}", i, 1, shapes=[{"a": 1}, {"b": 2}])) for i in range(9)]
    records[2] = records[2].replace("e2", 'a "quoted" name')
    records[5] = records[5].replace('"dur": 1', '"dur": inf')
    records[7] = records[7].replace('"dur": 1', '"dur": -4')
    (tmp_path / "t.json").write_text(f"[{','.join(records)}]")
    profile, warnings = imported(tmp_path / "t.json")
    assert [name for (name,) in harness.query(profile, "SELECT name FROM events")] == [
        "e0",
        "e1",
        "e3",
        "e4",
        "e6",
        "e8",
    ]
    assert [warning[-13:] for warning in warnings] == ["valid JSON: 2", "t of range: 1"]


def test_a_record_larger_than_the_readers_window(tmp_path):
    events = [
        span("", "a", 0, 1),
        span("", "b", 2, 1, picture="x" * 5_000_000),
        span("", "c", 4, 1),
    ]
    profile, warnings = imported(save(tmp_path / "t.json", events))
    assert (harness.query(profile, COUNT), warnings) == ([(3,)], [])


def test_bytes_changed_at_random_give_a_sound_profile_or_a_refusal(tmp_path):
    text = json.dumps({"traceEvents": pytorch_events()}).encode()
    dice, opened = random.Random(0), 0
    for _ in range(40):
        spoiled = bytearray(text)
        for _ in range(dice.randint(1, 30)):
            spoiled[dice.randrange(len(text))] = dice.choice(b'\0\xff"\\{}[],-.e9BE')
        (tmp_path / "t").write_bytes(spoiled)
        done = harness.opscope(
            "export", tmp_path / "t", "-o", tmp_path / "o.json", "--force", status=None
        )
        assert done.returncode in (0, 2), done.stderr
        opened += done.returncode == 0 and bool(json.loads((tmp_path / "o.json").read_text()))
    assert opened > 20


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"schema": "1.0.1", "nodes": []}', "execution trace"),
        (b'{"nodes": [], "arg_nodes": []}', "MXNet model"),
        (b'{"Layers": []}', "--exportProfile"),
        (b'[{"startEnqMs": 1}]', "no list of events"),
        (b"[1, 2]", "no list of events"),
        (b'{"traceEvents": []}', "holds no events"),
        (b'[{"ph": "X", "na', "truncated"),
        (b'[{"ph": "X", "args": ' + b"[" * 300, "256 deep"),
        (b"NVIDIA Tegra Profiler Report 2024", "nsys export"),
        (b"\n\x82\x01\x08\x02", "Perfetto"),
        (b"\x08\x0a\x12\x07pytorch", "ONNX model"),
        ("[]".encode("utf-16"), "save it as UTF-8"),
        ("{}".encode("utf-16-le"), "is UTF-16"),
        (codecs.BOM_UTF16_BE + "[]".encode("utf-16-be"), "is UTF-16"),
        (gzip.compress("[]".encode("utf-16"), mtime=0), "is UTF-16"),
        (b"PK\x03\x04", "zip archive"),
        (b"name,time\na,1\n", "plain text"),
        (gzip.compress(b"name,time", mtime=0), "gzip archive of something else"),
        (b"SQLite format 3\0" + b"\1" * 200, "damaged"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named_and_nothing_is_lost(tmp_path, content, words):
    (tmp_path / "input").write_bytes(content)
    (tmp_path / "old").write_text("kept")
    good = save(tmp_path / "good.json", pytorch_events())
    message = harness.error_of(
        "import", good, tmp_path / "input", "-o", tmp_path / "old", "--force"
    )
    assert words in message.partition("input: ")[2]
    assert {path.name for path in tmp_path.iterdir()} == {"input", "old", "good.json"}
    assert (tmp_path / "old").read_text() == "kept"


def test_other_databases_and_an_output_that_is_the_input(tmp_path):
    trace = save(tmp_path / "t.json", pytorch_events())
    other = save_nsight(tmp_path / "other", people=[{"name": "x"}])
    assert "not an Opscope profile or an export of Nsight" in harness.error_of("compare", other)
    assert "profile already" in harness.error_of("import", imported(trace)[0], "-o", tmp_path / "o")
    for command in ("import", "export"):
        assert "also an input" in harness.error_of(command, trace, "-o", trace, "--force")


def test_opening_a_trace_leaves_no_file(tmp_path):
    (tmp_path / "scratch").mkdir()
    trace = save(tmp_path / "t.json", pytorch_events())
    assert (
        "aten::linear"
        in harness.opscope("compare", trace, env={"TMPDIR": str(tmp_path / "scratch")}).stdout
    )
    assert {path.name for path in tmp_path.rglob("*")} == {"scratch", "t.json"}
