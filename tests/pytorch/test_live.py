"""The package on modules that exist only in this process."""

import harness
import numpy as np
import opscope
import pytest
import torch

QUICK = {"seconds": 0.01, "threads": 1}


def test_local_classes_arrays_and_tables():
    class Net(torch.nn.Module):
        def __init__(self, activation):
            super().__init__()
            self.fc = torch.nn.Linear(8, 8)
            self.activation = activation

        def forward(self, x, *, scale):
            return {"y": self.activation(self.fc(x)) * scale}

    old, new = Net(torch.nn.GELU()), Net(torch.nn.GELU("tanh"))
    new.load_state_dict(old.state_dict())
    x = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
    result = opscope.compare({"old": old, "new": new}, inputs={"x": x, "scale": 2}, **QUICK)
    y, z = (net(torch.tensor(x), scale=2)["y"].detach().numpy() for net in (old, new))
    [output] = result.comparisons[0].outputs
    assert (output["name"], output["sqnr_db"]) == ("y", pytest.approx(harness.sqnr(y, z), abs=0.1))
    assert result.first_divergence == "activation:output"
    table = result.to_pandas().set_index("name")
    assert sorted(table.index) == ["activation/gelu", "fc/linear", "mul"]
    assert list(table["ratio"]) == [row.ratio for row in result.operators]
    assert old.training  # the caller's module is left as it was


def test_a_module_that_its_author_compiled_and_an_exported_one():
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh())
    x = torch.randn(4, 8)
    builds = {
        "exported": torch.export.export(module, (x,)),
        "compiled": torch.compile(module),
        "undone": opscope.Build(torch.compile(module), compile=False),
    }
    result = opscope.compare(builds, inputs=(x,), **QUICK)
    assert [build["options"]["compile"] for build in result.builds] == ["off", "on", "off"]
    for comparison in result.comparisons:
        assert {row.module for row in comparison.operators if row.matched_by} == {"0", "1"}
        assert comparison.outputs[0]["max_abs"] < 1e-6


def test_a_live_module_needs_inputs():
    with pytest.raises(opscope.InputError, match="inputs="):
        opscope.record(torch.nn.ReLU())
