"""The fixture `no_regression`, which pytest finds wherever the package is installed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

import pytest

import opscope
from opscope._result import Share


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--opscope-undecided",
        choices=["skip", "fail"],
        default="skip",
        help="what becomes of a test that neither shows nor rules out a regression (skip)",
    )


@pytest.fixture
def no_regression(request: pytest.FixtureRequest) -> Callable[..., opscope.Result]:
    """Takes what `opscope.compare` does, or a result, and the limits of `Result.gate`."""

    def check(
        builds: Mapping[str, Any] | opscope.Result,
        *,
        slower: Share | None = "5%",
        p99: Share | None = None,
        cold_start: Share | None = None,
        memory: Share | None = None,
        sqnr: float | None = None,
        kl: float | None = None,
        **settings: Any,
    ) -> opscope.Result:
        __tracebackhide__ = True
        result = (
            builds if isinstance(builds, opscope.Result) else opscope.compare(builds, **settings)
        )
        gate = result.gate(
            slower=slower, p99=p99, cold_start=cold_start, memory=memory, sqnr=sqnr, kl=kl
        )
        reasons = "; ".join(gate.reasons)
        if gate.status == "failed":
            pytest.fail(f"regression: {reasons}\n\n{result}")
        if gate.status == "undecided":
            if request.config.getoption("--opscope-undecided") == "fail":
                pytest.fail(f"undecided: {reasons}\n\n{result}")
            pytest.skip(f"undecided: {reasons}")
        return result

    return check
