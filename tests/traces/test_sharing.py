"""Exports, read by other programs; and what no profile may hold."""

import collections
import csv
import decimal
import getpass
import gzip
import io
import json
import shutil
import socket
from html.parser import HTMLParser
from pathlib import Path

import harness
import pytest
from made_traces import (
    HOSTILE,
    events_of,
    hostile_traces,
    imported,
    kernel,
    pytorch_events,
    save,
    save_nsight,
    span,
)


def record(model, profile, **options):
    builds = ("--build", "plain:fusion=off", "--build", f"quant=signed,model={model}")
    harness.opscope(
        "record", model, *builds, "--seconds", 0.1, "--threads", 1, "-o", profile, **options
    )
    return profile


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    model = harness.small_model(folder / "secretnet.onnx", ("secret_a", "secret_b", "secret_c"))
    return record(model, folder / "secret.opscope")


def exported(tmp_path, form, *arguments):
    harness.opscope("export", *arguments, "-o", tmp_path / f"out.{form}", "--force")
    return tmp_path / f"out.{form}"


def content_of(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = collections.Counter(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1

    def handle_data(self, data):
        self.texts.append(data)


def test_markdown_has_the_verdict_and_names_as_code(tmp_path):
    lines = exported(tmp_path, "md", *hostile_traces(tmp_path), "-v").read_text().splitlines()
    assert any(line.startswith("**Undecided: against \\<b\\>@\u2060a\\|b") for line in lines)
    assert "| `a\\|b` | `a\\|b` | 7.00 µs | 14.0 µs | 7.00 µs more | undecided | name |" in lines


def test_markdown_fits_a_comment_however_much_is_asked_for(tmp_path):
    events = [span("cpu_op", f"{'long' * 20}{i}", 10 * i, 5) for i in range(3000)]
    trace = save(tmp_path / "t.json", events)
    text = harness.opscope("compare", trace, trace, "--format", "markdown", "--rows", 3000).stdout
    assert 20_000 < len(text) < 65_536
    assert " others`" in text


def test_csv_has_the_figures_of_the_json_and_no_formula(tmp_path, recording):
    rows = list(csv.DictReader(io.StringIO(exported(tmp_path, "csv", recording).read_text())))
    (comparison,) = harness.report(recording)["comparisons"]
    assert [row["row"] for row in rows] == [
        "total",
        *["operator"] * len(comparison["ops"]),
        "remainder",
    ]
    for row, op in zip(rows, [comparison["total"], *comparison["ops"]], strict=False):
        assert row["verdict"] == op["verdict"]
        assert [float(row[key] or 0) for key in ("ratio", "low", "high")] == pytest.approx(
            [op[key] or 0 for key in ("ratio", "low", "high")]
        )
    total, *parts = (float(row["change_ms"]) for row in rows)
    assert sum(parts) == pytest.approx(total, abs=1e-9)
    assert any(row["sqnr_db"] for row in rows)

    text = harness.opscope("compare", *hostile_traces(tmp_path), "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))[1:-1]
    assert [row["name"] for row in rows] == ["'" * (name[0] in "=@") + name for name in HOSTILE]
    assert rows[0]["candidate"] == "'=1+1"


def test_no_name_ends_the_data_of_the_html(tmp_path):
    page = Page(exported(tmp_path, "html", *hostile_traces(tmp_path)).read_text())
    assert page.tags["script"] == 2
    data = json.loads(next(text for text in page.texts if text.startswith('{"')))
    assert [
        row["name"] for row in data["cases"][0]["sections"][0]["groupings"]["node"]["rows"]
    ] == HOSTILE


def chrome_events(path):
    events = json.loads(content_of(path), parse_float=decimal.Decimal)["traceEvents"]
    return [event for event in events if event["ph"] == "X" and event["cat"] != "opscope_run"]


def test_a_recording_comes_back_from_chromes_format(tmp_path, recording):
    trace = exported(tmp_path, "json", recording)
    statement = "SELECT build, name, start_ns, duration_ns FROM events ORDER BY 1, 2, 3, 4"
    events = harness.query(recording, statement)
    assert sorted((e["name"], e["dur"] * 1000) for e in chrome_events(trace)) == sorted(
        (name, ns) for _, name, _, ns in events
    )
    assert harness.query(imported(trace)[0], statement) == events


def test_overlapping_events_get_threads_of_their_own_and_come_back(tmp_path):
    events = pytorch_events(names=HOSTILE[:2])
    events += [kernel(f"k{i}", events[0]["ts"] + 3 * i, 10, 0) for i in range(6)]
    profile, _ = imported(save(tmp_path / "t.json", events))
    trace = exported(tmp_path, "json.gz", profile)
    written = chrome_events(trace)
    assert len(written) == len(events)
    for a in written:
        for b in written:
            crossing = a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]
            assert not crossing or a["tid"] != b["tid"]
    arrows = [{e["bind_id"] for e in written if end in e} for end in ("flow_out", "flow_in")]
    assert arrows[0] == arrows[1]
    assert len(arrows[0]) == 6
    assert events_of(imported(trace)[0]) == events_of(profile)


def test_an_excerpt_keeps_all_statistics_and_three_runs(tmp_path, recording):
    trace = save(tmp_path / "t.json", pytorch_events(301, step_length=lambda step: 500 - step))
    for profile in (recording, imported(trace)[0]):
        small = exported(tmp_path, "opscope", profile)
        assert harness.report(small) == harness.report(profile)
        sampled = (
            "SELECT DISTINCT build, trial, run, latency_ns "
            "FROM events JOIN runs USING (build, trial, run)"
        )
        builds = len(harness.query(small, "SELECT * FROM builds"))
        assert len(harness.query(small, sampled)) == 3 * builds
    assert sorted(row[3] for row in harness.query(small, sampled)) == [200_000, 350_000, 506_000]
    assert events_of(small).total() == 3 * 8
    assert events_of(small) <= events_of(profile)


def test_anonymize_changes_no_figure(tmp_path, recording):
    def figures(*files):
        (comparison,) = harness.report(*files)["comparisons"]
        rows = [(op["type"], op["ratio"], op["matched_by"]) for op in comparison["ops"]]
        return comparison["total"], rows, [output["sqnr_db"] for output in comparison["outputs"]]

    traces = [
        save(tmp_path / f"{us}.json", pytorch_events(3, lambda _, us=us: us)) for us in (40, 50)
    ]
    for profile in (recording, imported(*traces)[0]):
        assert figures(exported(tmp_path, "opscope", profile, "--anonymize")) == figures(profile)
    sheet = exported(tmp_path, "csv", *traces, "--anonymize", "--candidate", "50").read_text()
    assert [row["matched_by"] for row in csv.DictReader(io.StringIO(sheet))][1:3] == ["name"] * 2


def test_wrong_exports_are_refused(tmp_path, recording):
    assert ".html, .md" in harness.error_of("export", recording, "-o", tmp_path / "out.pdf")
    assert "one profile" in harness.error_of(
        "export", recording, recording, "-o", tmp_path / "o.json"
    )
    assert "--force" in harness.error_of(
        "export", recording, "-o", exported(tmp_path, "md", recording)
    )
    assert [path.name for path in tmp_path.iterdir()] == ["out.md"]


def words_in(profile):
    """Every word of every text in the file, since a short name also occurs inside others."""
    tables = harness.query(profile, "SELECT name FROM sqlite_master WHERE type = 'table'")
    text = str([harness.query(profile, f'SELECT * FROM "{table}"') for (table,) in tables])
    return " " + "".join(letter if letter.isalnum() else " " for letter in text) + " "


def test_no_profile_names_the_account_the_host_the_home_or_the_environment(tmp_path):
    home = tmp_path / "homeofsomeone"
    home.mkdir()
    account, host, planted = getpass.getuser(), socket.gethostname(), "plantedvalue"
    environment = {"HOME": str(home), "PLANTED_TOKEN": planted}
    places = [
        home,
        Path.home(),
        "/home/otherperson",
        "/Users/otherperson",
        "/nfs/home/otherperson",
        "C:\\Users\\otherperson",
    ]
    texts = [f"{place}/train.py(7): main" for place in places]
    texts += [f"{account}@{host}", "rank 0 on otherhost.example"]

    events = pytorch_events()
    for i, text in enumerate(texts):
        now = events[0]["ts"] + 100 + i
        events += [
            span("user_annotation", text, now, 1, tid=i, env=planted, **{"Call stack": text})
        ]
        events += [{"ph": "M", "name": "thread_name", "pid": 10, "tid": i, "args": {"name": text}}]
    events += [kernel(f"jit of {place}/k.cu", events[0]["ts"], 1, 0) for place in places]
    members = {"host_name": "otherhost.example", "traceName": texts[0], "env": {"TOKEN": planted}}
    pytorch = save(home / "thirdhost_77.1700000000.pt.trace.json", events, **members)
    nsight = save_nsight(
        home / f"{host}.sqlite",
        StringIds=[{"id": 1, "value": planted}],
        TARGET_INFO_SYSTEM_ENV=[{"name": "Hostname", "value": host}],
        NVTX_EVENTS=[
            {"start": 0, "end": 9, "eventType": 59, "globalTid": 1, "text": t} for t in texts[:-1]
        ],
    )
    model = harness.small_model(home / "model.onnx")
    shutil.copy(model, home / "other.onnx")
    recorded = home / "recorded.opscope"
    builds = ("--build", "default", "--build", f"model={home / 'other.onnx'}")
    harness.opscope("record", model, *builds, "--seconds", 0.1, "-o", recorded, env=environment)

    for profile in (recorded, imported(pytorch, nsight, env=environment)[0]):
        for secret in (
            planted,
            "PLANTED_TOKEN",
            home.name,
            "otherperson",
            "otherhost",
            "thirdhost",
            str(tmp_path),
            f"{Path.home()}/",
        ):
            assert secret.encode() not in profile.read_bytes()
        # What replaces a name cannot be told from an account or a host that is called so.
        for name in {account, host} - {"user", "host"}:
            assert " " + "".join(c if c.isalnum() else " " for c in name) + " " not in words_in(
                profile
            )
    assert " train py 7   main " in words_in(profile)
