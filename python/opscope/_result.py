"""A profile, as the command's JSON report tells of it."""

from __future__ import annotations

import html
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union

from opscope._command import InputError, RunError, environment, flags, program, run

if TYPE_CHECKING:
    import pandas as pd

Share = Union[str, float]  # "3%" or 0.03
File = Union[str, "os.PathLike[str]"]
T = TypeVar("T")


def share_text(share: Share | None) -> str | None:
    return share if share is None or isinstance(share, str) else f"{100 * share:.10g}%"


@dataclass(frozen=True)
class Change:
    """The candidate's time over the baseline's, with its 95% interval."""

    ratio: float | None
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class Row:
    """Operators that do the same work in both builds. One that a build lacks has no time there."""

    name: str
    module: str | None
    type: str
    phase: str | None
    baseline_ms: float | None
    candidate_ms: float | None
    ratio: float | None
    low: float | None
    high: float | None
    verdict: str | None
    matched_by: str | None
    nodes: list[str]
    accuracy: dict[str, Any] | None


@dataclass(frozen=True)
class Cause:
    """What `explain` has found of some nodes or keys, in milliseconds with a 95% interval."""

    nodes: list[str]
    keys: list[str]
    ms: float
    low: float | None
    high: float | None
    share: float  # of the total change
    verdict: Literal["cause", "knock-on", "undecided"]
    reason: str


@dataclass(frozen=True)
class Comparison:
    case: int
    baseline: str
    candidate: str
    total: Change
    operators: list[Row]  # the largest change first
    outputs: list[dict[str, Any]]
    first_divergence: str | None  # the first module or tensor whose result is not the baseline's
    causes: list[Cause]


@dataclass(frozen=True)
class Gate:
    status: Literal["passed", "failed", "undecided"]
    reasons: list[str]

    def __bool__(self) -> bool:
        return self.status == "passed"


def made(kind: type[T], entry: dict[str, Any]) -> T:
    return kind(**{name: entry.get(name) for name in kind.__annotations__})


def comparison_of(entry: dict[str, Any]) -> Comparison:
    parts = {
        "total": made(Change, entry["total"]),
        "operators": [made(Row, row) for row in entry["ops"]],
        "causes": [made(Cause, cause) for cause in entry["causes"]],
        "first_divergence": (entry["first_divergence"] or {}).get("name"),
    }
    return made(Comparison, entry | parts)


class Result:
    """Prints as the text report, and shows in a notebook as the HTML report."""

    def __init__(
        self,
        files: Sequence[Path],
        choice: Sequence[str] = (),
        kept: tempfile.TemporaryDirectory[str] | None = None,
    ) -> None:
        self._files = files
        self._choice = choice  # the flags that say what is compared
        self._kept = kept  # which removes the profile with the last result that needs it
        self.json: dict[str, Any] = json.loads(self._report("json"))
        self.comparisons = [comparison_of(entry) for entry in self.json["comparisons"]]
        self.builds: list[dict[str, Any]] = self.json["builds"]
        self.warnings: list[str] = self.json["warnings"]
        self.tuning: dict[str, Any] | None = self.json["tuning"]

    def _report(self, form: str) -> str:
        return run("compare", [*self._choice, *flags(format=form)], self._files).output

    def _only(self) -> Comparison:
        if len(self.comparisons) != 1:
            raise InputError(
                f"this result has {len(self.comparisons)} comparisons; "
                "see its `comparisons` and its `builds`"
            )
        return self.comparisons[0]

    @property
    def total(self) -> Change:
        """Of a result with two builds and one case."""
        return self._only().total

    @property
    def first_divergence(self) -> str | None:
        return self._only().first_divergence

    @property
    def causes(self) -> list[Cause]:
        """Of a result of `explain`, the largest first."""
        return self._only().causes

    @property
    def operators(self) -> list[Row]:
        """Those of the one comparison, or of a lone build, whose times are then `baseline_ms`."""
        if len(self.builds) != 1:
            return self._only().operators
        return [made(Row, op | {"baseline_ms": op["ms"]}) for op in self.builds[0]["operators"]]

    def to_pandas(self) -> pd.DataFrame:
        """The rows of every comparison or, if there is none, the operators of every build."""
        import pandas as pd

        rows = [
            {"case": each.case, "baseline": each.baseline, "candidate": each.candidate}
            | asdict(row)
            for each in self.comparisons
            for row in each.operators
        ]
        alone = (
            {"case": b["case"], "build": b["name"]} | op
            for b in self.builds
            for op in b["operators"]
        )
        return pd.DataFrame(rows if self.comparisons else alone)

    def gate(
        self,
        *,
        slower: Share | None = None,
        p99: Share | None = None,
        cold_start: Share | None = None,
        memory: Share | None = None,
        sqnr: float | None = None,
        kl: float | None = None,
    ) -> Gate:
        """Whether a time or the peak memory grew beyond a share, or the error passed a limit."""
        limits = flags(
            fail_slower=share_text(slower),
            fail_p99=share_text(p99),
            fail_cold_start=share_text(cold_start),
            fail_memory=share_text(memory),
            fail_sqnr=sqnr,
            fail_kl=kl,
        )
        if not limits:
            raise InputError("a gate needs a limit: slower, p99, cold_start, memory, sqnr or kl")
        answer = run("compare", [*self._choice, *limits], self._files)
        status: Any = {0: "passed", 1: "failed", 3: "undecided"}[answer.status]
        return Gate(status, answer.told("gate"))

    def save(self, path: File, *, anonymize: bool = False, force: bool = False) -> None:
        """As the profile, or by the name's ending as any report of `opscope export`."""
        is_profile = Path(path).suffix.lower() == ".opscope"
        is_whole = len(self._files) == 1 and (self._kept or self._files[0].suffix == ".opscope")
        if is_profile and is_whole and not anonymize:  # which `export` would shorten
            if Path(path).exists() and not force:
                raise InputError(f"{path}: exists; choose another name, or pass force=True")
            with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
                shutil.copyfile(self._files[0], Path(folder) / "copy").replace(path)
            return
        own = flags(output=path, anonymize=anonymize, force=force)
        run("export", [*([] if is_profile else self._choice), *own], self._files)

    def view(self) -> None:
        """Opens the window if it is installed, and otherwise the HTML report in a browser."""
        choice = [flag for flag in self._choice if not flag.startswith("--tolerance")]
        command = [str(program()), "view", *choice, "--", *map(str, self._files)]
        done = subprocess.run(command, env=environment(), stderr=subprocess.PIPE, text=True)
        if done.returncode != 0:
            raise RunError(done.stderr.strip().removeprefix("opscope: error: "))
        print(done.stderr, end="", file=sys.stderr)

    def __repr__(self) -> str:
        return self._report("text") + "".join(f"Warning: {text}\n" for text in self.warnings)

    def _repr_html_(self) -> str:
        """In a frame, so that the report's style and script keep apart from the notebook's."""
        return (
            '<iframe title="Opscope report" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 760px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self._report("html"))}"></iframe>'
        )


def load(
    *files: File,
    against: File | Sequence[File] = (),
    baseline: str | None = None,
    candidate: str | None = None,
    tolerance: Share | None = None,
    drift: Share | None = None,
) -> Result:
    """Reads profiles or other profilers' traces, as `opscope compare` does. That runs nothing."""
    others = [against] if isinstance(against, (str, os.PathLike)) else against
    choice = flags(
        against=[Path(file).absolute() for file in others],
        baseline=baseline,
        candidate=candidate,
        tolerance=share_text(tolerance),
        drift=share_text(drift),
    )
    return Result([Path(file).absolute() for file in files], choice)
