"""Models of one base name get the shortest tails of their paths that tell them apart."""

import os
import pwd

import harness
import pytest

ACCOUNT = pwd.getpwuid(os.geteuid()).pw_name


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a/m.onnx b/n.onnx", "m.onnx n.onnx"),
        ("v1/onnx/m.onnx v2/onnx/m.onnx v2/q/m.onnx", "v1/onnx/m.onnx v2/onnx/m.onnx q/m.onnx"),
        ("m.onnx {}/int8/m.onnx", "m.onnx int8/m.onnx"),
        ("a/m.onnx {}/a/./m.onnx", "m.onnx m.onnx"),
        ("home/ann/x/m.onnx home/bob/x/m.onnx home/bob/y/m.onnx", "x/m.onnx x/m.onnx#2 y/m.onnx"),
        ("private/m.onnx shared/m.onnx", "m.onnx shared/m.onnx"),
        (f"s/{ACCOUNT}-1/m.onnx s/other/m.onnx", None),
    ],
)
def test_the_names(paths, names, tmp_path):
    models = [path.format(tmp_path) for path in paths.split()]
    for model in models:
        (tmp_path / model).parent.mkdir(parents=True, exist_ok=True)
        harness.small_model(tmp_path / model)
    words = ("record", *models, "--threads", 1, "--seconds", 0.01, "-o", "p")
    harness.opscope(*words, cwd=tmp_path, env={"HOME": str(tmp_path / "private")})
    found = [case["model"] for case in harness.report(tmp_path / "p")["cases"]]
    if names is None:
        assert len(set(found)) == 2
        assert not any(ACCOUNT in name.replace("user", "") for name in found)
    else:
        assert found == names.split()
    assert tmp_path.name.encode() not in (tmp_path / "p").read_bytes()
