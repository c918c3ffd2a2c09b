"""`mode=eager` with the device's memory, against the planned graph there."""

from pathlib import Path

import pytest
from operators.test_eager import assert_same_in_both_modes


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("mobilenet0_25", []),
        ("box_head", ["--dim=batch=5"]),
        ("mobilenet0_25", ["--train", "--steps=2", "--dim=batch=2"]),
    ],
)
def test_results_are_bit_equal(name: str, flags: list[str], tmp_path: Path) -> None:
    assert_same_in_both_modes(tmp_path, f"zoo:{name}", "backend=cuda", *flags)
