"""The commands of docs/pytorch.md."""

from guides import follow
from harness import report


def test_checking_a_change(tmp_path):
    follow("pytorch.md", tmp_path, "## Other comparisons")
    result = report(tmp_path / "change.opscope")
    old, new = ({op["type"] for op in build["operators"]} for build in result["builds"])
    assert any("softmax" in kind for kind in old - new)
    assert any("scaled_dot_product_attention" in kind for kind in new - old)
    assert result["comparisons"][0]["outputs"][0]["sqnr_db"] > 90
