"""The script of the GitHub Action and the GitLab example, against a stand-in for their comments."""

import json
import os
import re
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import harness
import pytest
from planted import commit_each, git, scripted_worker

CI = harness.ROOT / "resources/ci"
GITHUB = ("/repos/o/r/issues/7/comments", "/repos/o/r/issues/comments", "PATCH")
GITLAB = ("/projects/3/merge_requests/7/notes", "/projects/3/merge_requests/7/notes", "PUT")


class Comments(BaseHTTPRequestHandler):
    def answer(self):
        listing, single, edit = self.server.paths
        address, comments = urlsplit(self.path), self.server.comments
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = 200, {}
        if self.headers["Authorization"] != "Bearer secret":
            status = 403
        elif address.path == "/user":
            status, reply = (403, {}) if edit == "PATCH" else (200, {"id": 1})
        elif (self.command, address.path) == ("GET", listing):
            page = int(parse_qs(address.query)["page"][0])
            reply = comments[100 * (page - 1) : 100 * page]
        elif (self.command, address.path) == ("POST", listing):
            author = {"user": {"type": "Bot"}} if edit == "PATCH" else {"author": {"id": 1}}
            comments.append({"id": len(comments)} | author | body)
        elif (self.command, address.path.rpartition("/")[0]) == (edit, single):
            comments[int(address.path.rpartition("/")[2])].update(body)
        else:
            status = 404
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), Comments) as server:
        # A page of other people's, who have copied the marker.
        copied = f"<!-- opscope {b'opscope'.hex()} -->"
        server.comments = [{"id": i, "user": {"id": 2}, "body": copied} for i in range(100)]
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Job:
    """A shallow clone of a repository whose third commit is 10% slower, and whose fourth breaks."""

    def __init__(self, folder):
        self.folder, self.tree = folder, folder / "clone"
        model = harness.small_model(folder / "m.onnx").read_bytes()
        versions = [{"model.onnx": model, "source": ns} for ns in ("1e6", "1e6", "1.1e6")]
        self.commits = commit_each(folder / "origin", [*versions, {"broken": ""}])
        git(folder / "origin", "config", "uploadpack.allowAnySHA1InWant", "true")
        git(folder, "clone", "--quiet", "--depth=1", (folder / "origin").as_uri(), self.tree)
        launcher = folder / "launcher"
        launcher.write_text(f'#!/bin/sh\nexec "{harness.OPSCOPE}" "$@"\n')
        launcher.chmod(0o755)
        with tarfile.open(folder / "opscope.tar.gz", "w:gz") as archive:
            archive.add(launcher, "opscope-x/bin/opscope")
        self.settings = {
            "model": "model.onnx",
            "run": 'test ! -e broken && test -z "$OPSCOPE_CI_TOKEN" && cp source time',
            "build": f"worker={scripted_worker(folder)} {{}}/time",
            "record": "--seconds 0.05",
            "gates": "--fail-slower 3%",
            "package": str(folder / "opscope.tar.gz"),
            "history": "speed.history",
            "token": "secret",
        }

    def run(self, script, head, variables):
        git(self.tree, "fetch", "--quiet", "--depth=1", "origin", self.commits[head])
        git(self.tree, "checkout", "--quiet", self.commits[head])
        # Nothing of the service that may be running this very test.
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
        return subprocess.run(
            ["bash", "-ec", script], cwd=self.tree, env=env, capture_output=True, text=True
        )

    def on_github(self, service, head, event, **inputs):
        """The action's own step, with its inputs' defaults."""
        action = (CI / "action.yml").read_text()
        given = dict(re.findall(r'^  (\w+):\n.*\n    default: "?(.*?)"?$', action, re.M))
        given |= self.settings | inputs
        variables = {
            k: given[v] for k, v in re.findall(r"(OPSCOPE_CI_\w+): \${{ inputs.(\w+)", action)
        }
        (self.folder / "event.json").write_text(json.dumps(event))
        service.paths = GITHUB
        variables |= {
            "GITHUB_ACTION_PATH": str(CI),
            "GITHUB_API_URL": service.url,
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
        }
        return self.run(re.search("run: (python3 .*)", action)[1], head, variables)

    def request(self, head):
        sides = {"base": {"sha": self.commits[0]}, "head": {"sha": self.commits[head]}}
        return {"pull_request": {"number": 7} | sides}


def test_one_comment_follows_a_pull_request(tmp_path, service):
    job = Job(tmp_path)
    for head, status, start in (
        (1, 0, "**The gates passed"),
        (2, 1, "**A gate failed"),
        (3, 4, "**No verdict"),
    ):
        done = job.on_github(service, head, job.request(head))
        assert done.returncode == status, done.stderr
        assert len(service.comments) == 101
        lines = service.comments[100]["body"].splitlines()
        assert lines[1].startswith(start)
        if head == 2:
            assert "| time | at most 3% more | failed |" in lines[5]
            suite = ElementTree.parse(job.tree / "opscope-results/junit.xml").find("testsuite")
            assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert all("\n" not in comment["body"] for comment in service.comments[:100])
    assert "A gate failed" in (tmp_path / "summary.md").read_text()
    assert not (job.tree / "speed.history").exists()
    assert len(git(job.tree, "worktree", "list").splitlines()) == 1


def test_a_fork_is_gated_without_a_comment_and_a_push_joins_the_history(tmp_path, service):
    job = Job(tmp_path)
    done = job.on_github(service, 1, job.request(1), token="may only read", model="new.onnx")
    assert (done.returncode, "comment was not written" in done.stderr) == (3, True)
    assert job.on_github(service, 2, {"before": job.commits[0]}).returncode == 1
    rows = harness.query(job.tree / "speed.history", "SELECT commit_id, parent FROM entries")
    assert rows == [(job.commits[2], job.commits[0])]
    assert "1 regression" in (job.tree / "opscope-results/history.html").read_text()
    assert len(service.comments) == 100


def test_the_gitlab_example_updates_its_note(tmp_path, service):
    job = Job(tmp_path)
    commit_each(tmp_path / "source", [{"resources/ci/gate.py": (CI / "gate.py").read_text()}])
    lines = (CI / "gitlab-ci.yml").read_text().split("  script:\n")[1].split("  artifacts:")[0]
    service.paths = GITLAB
    variables = {f"OPSCOPE_CI_{key.upper()}": value for key, value in job.settings.items()} | {
        "OPSCOPE_SOURCE": (tmp_path / "source").as_uri(),
        "CI_API_V4_URL": service.url,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": job.commits[0],
        "CI_MERGE_REQUEST_IID": "7",
        "CI_MERGE_REQUEST_PROJECT_ID": "3",
        "TMPDIR": str(tmp_path),
    }
    for head, status in ((2, 1), (1, 0)):
        done = job.run(lines.replace("    - ", ""), head, variables)
        assert done.returncode == status, done.stderr
    assert len(service.comments) == 101
    assert "**The gates passed" in service.comments[100]["body"]
