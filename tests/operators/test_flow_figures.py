"""The figures that tell which branches and how many turns a build took."""

import numpy as np
import pytest
from graphs import declare, graph, recorded, save
from harness import query
from onnx import helper

node = helper.make_node


@pytest.mark.parametrize("values", [[1, -1, 2, 3, -5], [-1, -2], [4]])
def test_branches_and_turns_are_counted(values, tmp_path):
    """A Scan negates what is not positive, and doubles the rest in a Loop of three turns."""
    x = np.array(values, np.float32)
    counters = [declare("turn", np.array(0)), declare("going", np.array(True))]
    twice = graph([node("Add", "aa", "b")], [*counters, declare("a", x[0])], ["going", "b"])
    doubled = graph([node("Loop", ["three", "", "v"], "d", "loop", body=twice)], [], "d")
    negated = graph([node("Neg", "v", "n")], [], "n")
    choice = node("If", "c", "r", "if", then_branch=doubled, else_branch=negated)
    body = graph([node("Greater", ["v", "zero"], "c"), choice], [declare("v", x[0])], "r")
    scan = node("Scan", "x", "y", "scan", body=body, num_scan_inputs=1)
    model = save(tmp_path, [scan], {"x": x}, "y", {"three": 3, "zero": np.float32(0)})
    figures = recorded(model, {"x": x})["builds"][0]["figures"]
    ids = dict(query(tmp_path / "p.opscope", "SELECT name, node_id FROM nodes"))
    assert {name: value for name, value in figures.items() if ":" in name} == {
        f"turns:{ids['scan']}": len(x),
        f"branch:{ids['if']}": (x > 0).sum(),
        f"turns:{ids['loop']}": 3 * (x > 0).sum(),
    }
