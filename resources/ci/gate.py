#!/usr/bin/env python3
"""Records a change together with its base, gates it, and keeps one comment up to date.

It runs in a job of GitHub Actions or GitLab CI, in the change's checkout, and needs only Python's
own library. Its settings are the variables OPSCOPE_CI_*, which docs/ci.md lists. Its exit status is
that of `opscope compare`.
"""

from __future__ import annotations

import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PASSED, FAILED, BAD_INPUT, UNDECIDED, RUN_FAILED = range(5)
# No command of the change's ever sees it.
TOKEN = os.environ.pop("OPSCOPE_CI_TOKEN", "")


class JobError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def setting(name: str, default: str = "") -> str:
    return os.environ.get(f"OPSCOPE_CI_{name}", "").strip() or default


def words_of(name: str, default: str = "") -> list[str]:
    try:
        return shlex.split(setting(name, default))
    except ValueError as error:
        raise JobError(f"the setting {name.lower()} is not valid: {error}", BAD_INPUT) from error


def run(doing: str, *command: str | Path, cwd: Path | None = None) -> None:
    if status := subprocess.run(command, cwd=cwd, check=False).returncode:
        raise JobError(f"{doing} failed with status {status}", RUN_FAILED)


def git(*words: str) -> str:
    done = subprocess.run(["git", *words], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else ""


def install(scratch: Path) -> str:
    """The given archive, or else an installed Opscope, or else one built from these sources."""
    archive = setting("PACKAGE")
    if not archive and (installed := shutil.which("opscope")):
        return installed
    if not archive:
        source = Path(__file__).resolve().parents[2]
        packages = source / "build/packages"
        if not any(packages.glob("*headless*")):
            run("building Opscope", source / "dev", "package", "headless")
        archive = str(max(packages.glob("*headless*")))
    if archive.startswith(("https://", "http://")):
        archive, _ = urllib.request.urlretrieve(archive, scratch / "archive")
    (scratch / "opscope").mkdir()
    unpack = ("-xof", archive, "-C", scratch / "opscope", "--strip-components=1")
    run("unpacking Opscope", "tar", *unpack)
    return str(scratch / "opscope/bin/opscope")


def github_event() -> dict[str, Any]:
    path = os.environ.get("GITHUB_EVENT_PATH")
    return json.loads(Path(path).read_bytes()) if path else {}


def base_commit(head: str) -> str:
    """What the change is measured against. Fetches it if the checkout is too shallow."""
    header = git("cat-file", "commit", head).split("\n\n")[0]
    parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
    event = github_event()
    request = event.get("pull_request")
    candidates = [
        setting("BASE"),
        # GitHub's own checkout of a request is its merge into the present base.
        request and (request["base"]["sha"] if request["head"]["sha"] == head else parents[0]),
        event.get("before"),
        os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA"),
        os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"),
        os.environ.get("CI_COMMIT_BEFORE_SHA"),
        *parents,
    ]
    base: str = next((name for name in candidates if name and name.strip("0")), "")
    if not base:
        raise JobError("this commit has no parent to be measured against", UNDECIDED)
    if found := git("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}"):
        return found
    depth = ["--depth=1"] if git("rev-parse", "--is-shallow-repository") == "true" else []
    run("fetching the base", "git", "fetch", "--quiet", *depth, "--end-of-options", "origin", base)
    return git("rev-parse", "FETCH_HEAD^{commit}")


def build_of(name: str, checkout: Path) -> tuple[str, str]:
    """Runs the user's command in a checkout. Gives its model, and its value for --build."""
    if command := setting("RUN"):
        run(f"building the {name}", "sh", "-c", command, cwd=checkout)
    model = setting("MODEL")
    if not model.startswith(("zoo:", "op:")):
        model = str(checkout / model)
        if not (Path(model).exists() or Path(model.rpartition(":")[0]).is_file()):
            status = UNDECIDED if name == "base" else BAD_INPUT
            raise JobError(f"the {name} has no model at the given path", status)
    keys = [setting("BUILD").replace("{}", str(checkout).replace(",", r"\,"))]
    keys += ["model=" + model.replace(",", r"\,")] if name == "change" else []
    return model, f"{name}:" + ",".join(filter(None, keys))


def record(opscope: str, base: str, head: str, profile: Path, scratch: Path) -> None:
    tree = scratch / "base"
    run("checking out the base", "git", "worktree", "add", "--quiet", "--detach", tree, base)
    try:
        place = tree / git("rev-parse", "--show-prefix")
        place.mkdir(parents=True, exist_ok=True)
        model, first = build_of("base", place)
        _, second = build_of("change", Path.cwd())
        flags = ("--build", first, "--build", second, "--commit", head, *words_of("RECORD"))
        run("the recording", opscope, "record", model, *flags, "-o", profile, "--force")
    finally:
        git("worktree", "remove", "--force", str(tree))


def judge(opscope: str, profile: Path) -> tuple[int, str]:
    """Writes the reports beside the profile. Gives the gates' status, and the comment's text."""
    gates = words_of("GATES", "--fail-slower 3% --fail-memory 10%")
    for form, name in {
        "junit": "junit.xml",
        "html": "report.html",
        "markdown": "report.md",
    }.items():
        report = profile.with_name(name)
        command = [opscope, "compare", str(profile), *gates, "--format", form, "-o", str(report)]
        done = subprocess.run([*command, "--force"], capture_output=True, text=True, check=False)
        if done.returncode not in (PASSED, FAILED, UNDECIDED):
            break
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode not in (PASSED, FAILED, UNDECIDED):
        raise JobError("the gates could not be checked", done.returncode)
    return done.returncode, report.read_text(encoding="utf-8")


@dataclass
class Thread:
    """The comments on a pull request or a merge request."""

    api: str
    listing: str  # the path that lists them, and that takes a new one
    single: str  # the path of one, without its id
    edit: str  # the method that changes one

    def call(self, method: str, path: str, body: dict[str, str] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.api + path, data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {TOKEN}")
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def own_comment(self, marker: str) -> int | None:
        """Anyone may write the marker, so the author counts too."""
        try:
            account = self.call("GET", "/user")["id"]
        except urllib.error.HTTPError:  # a workflow's own token has no account
            account = None
        for page in itertools.count(1):
            comments = self.call("GET", f"{self.listing}?per_page=100&page={page}")
            for comment in comments:
                author = comment.get("user") or comment.get("author") or {}
                is_own = author.get("id") == account if account else author.get("type") == "Bot"
                if is_own and (comment.get("body") or "").startswith(marker):
                    return int(comment["id"])
            if len(comments) < 100:
                break
        return None

    def put(self, marker: str, text: str) -> None:
        body = {"body": f"{marker}\n{text}"}
        if (earlier := self.own_comment(marker)) is None:
            self.call("POST", self.listing, body)
        else:
            self.call(self.edit, f"{self.single}/{earlier}", body)


def find_thread() -> Thread | None:
    env = os.environ
    if request := github_event().get("pull_request"):
        issues = f"/repos/{env['GITHUB_REPOSITORY']}/issues"
        listing = f"{issues}/{request['number']}/comments"
        return Thread(env["GITHUB_API_URL"], listing, f"{issues}/comments", "PATCH")
    if number := env.get("CI_MERGE_REQUEST_IID"):
        notes = f"/projects/{env['CI_MERGE_REQUEST_PROJECT_ID']}/merge_requests/{number}/notes"
        return Thread(env["CI_API_V4_URL"], notes, notes, "PUT")
    return None


def publish(text: str) -> None:
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:
            file.write(text)
    if thread := find_thread():
        try:
            if not TOKEN:
                raise OSError("there is no token")
            thread.put(f"<!-- opscope {setting('NAME', 'opscope').encode().hex()} -->", text)
        except OSError as error:  # as for a fork, whose token may only read
            print(f"opscope: warning: the comment was not written: {error}", file=sys.stderr)


def measure(scratch: Path) -> tuple[int, str]:
    if not setting("MODEL"):
        raise JobError("the setting model is missing", BAD_INPUT)
    if setting("UNDECIDED", "fail") not in ("fail", "pass"):
        raise JobError("the setting undecided is neither fail nor pass", BAD_INPUT)
    head = git("rev-parse", "HEAD")
    if not head:
        raise JobError("this folder is no checkout", BAD_INPUT)
    base = base_commit(head)
    opscope = install(scratch)
    profile = Path(setting("RESULTS", "opscope-results")).resolve() / "change.opscope"
    profile.parent.mkdir(parents=True, exist_ok=True)
    record(opscope, base, head, profile, scratch)
    status, text = judge(opscope, profile)
    # A request's commits are not yet part of the branch whose history it is.
    if (history := setting("HISTORY")) and not find_thread():
        series = () if setting("NAME", "opscope") == "opscope" else ("--series", setting("NAME"))
        flags = ("--parent", base, *series)
        run("adding to the history", opscope, "history", "add", history, profile, *flags)
        page = ("-o", profile.with_name("history.html"), "--force")
        run("showing the history", opscope, "history", "show", history, *page)
    return status, f"{text}\n{head[:10]} was recorded together with {base[:10]}.\n"


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            status, text = measure(Path(scratch))
        except (JobError, OSError) as error:
            print(f"opscope: error: {error}", file=sys.stderr)
            # An earlier verdict must not stay. Only our own words go into the comment.
            known = isinstance(error, JobError)
            status = error.status if isinstance(error, JobError) else RUN_FAILED
            text = f"**No verdict: {error if known else 'the job failed'}.** See the job's log.\n"
    publish(text)
    return PASSED if status == UNDECIDED and setting("UNDECIDED") == "pass" else status


if __name__ == "__main__":
    sys.exit(main())
