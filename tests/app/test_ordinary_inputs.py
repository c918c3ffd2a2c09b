"""Names, spellings and settings that people really have."""

import shutil
import subprocess

import harness
import numpy as np
import pytest
from harness import error_of, opscope, query, report
from onnx import helper

QUICK = ("--seconds", 0.01, "--threads", 1)


def test_paths_may_hold_spaces_commas_and_any_letters(tmp_path):
    folder = tmp_path / "Mes modèles, 模型 (2) %20 #1?"
    folder.mkdir()
    first = harness.small_model(folder / "réseau, v1.ONNX")
    second = shutil.copy(first, folder / "сеть, v2.Onnx")
    with (folder / "données, λ.NPY").open("wb") as file:
        np.save(file, np.ones((2, 32)))
    profile = folder / "測定, 1.OPSCOPE"
    builds = ("--build", "default", "--build", f"new:model={second},index=32")
    flags = ("--data", folder / "données, λ.NPY", "-o", profile)
    opscope("record", first, *builds, *flags, *QUICK, env={"TMPDIR": str(folder), "LC_ALL": "C"})
    result = report(profile)
    assert result["cases"][0]["model"] == first.name
    assert result["builds"][1]["options"]["model"] == second.name
    for name, start in (("é.HTML", b"<!"), ("é.Json.GZ", b"\x1f\x8b"), ("é.OpScope", b"SQLite")):
        opscope("export", profile, "-o", folder / name)
        assert (folder / name).read_bytes().startswith(start)
    opscope("view", profile, "--screenshot", folder / "вид, 1.PNG", env={"LC_ALL": "C"})
    assert (folder / "вид, 1.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_path_need_not_be_utf8(tmp_path):
    folder = tmp_path / b"mod\xe8les".decode(errors="surrogateescape")
    folder.mkdir()
    model = harness.small_model(folder / "m.onnx")
    assert "rename" in error_of("record", model, "-o", tmp_path / "p", *QUICK)
    opscope("run", model, "--save", folder / "out")
    assert (folder / "out/output_0.pb").exists()


@pytest.mark.parametrize(
    "names", [("层/一", "שכבה", "😀 ü\u0301"), ("", "", ""), ("twin", "twin", "twin")]
)
def test_nodes_may_have_any_names_or_none(names, tmp_path):
    model = harness.small_model(tmp_path / "model.onnx", names)
    builds = ("--build", "fusion=off", "--build", "fusion=off,index=32")
    opscope("record", model, *builds, *QUICK, "-o", tmp_path / "p")
    rows = report(tmp_path / "p")["comparisons"][0]["ops"]
    assert sorted(row["type"] for row in rows) == ["Gemm", "MatMul", "Relu"]
    assert all(row["baseline_ms"] > 0 and row["candidate_ms"] > 0 for row in rows)
    assert not names[0] or sorted(node for row in rows for node in row["nodes"]) == sorted(names)
    opscope("view", tmp_path / "p", "--view", "graph", "--screenshot", tmp_path / "graph.png")


@pytest.mark.parametrize(
    "shape", ["4x32", "4,32", "x=4X32", "x=4, 32", "x=[4, 32]", "(4,32)", "4×32"]
)
def test_shapes_have_several_spellings(shape, model, tmp_path):
    opscope("run", model, "--shape", shape, "--save", tmp_path)
    assert harness.saved_outputs(tmp_path)[0].shape == (4, 16)


def test_keys_and_values_may_be_upper_case(model, tmp_path):
    build = "Loud:INDEX=32,Quant=SHIFTED,BACKEND=OpenBLAS"
    opscope("record", model, "--build", build, *QUICK, "-o", tmp_path / "p")
    (saved,) = report(tmp_path / "p")["builds"]
    wanted = {"index": "32", "quant": "shifted", "backend": "openblas"}
    assert saved["name"] == "Loud"
    assert wanted.items() <= saved["options"].items()


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"]
    if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the sources of the system's locales")
    environment = {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output(["/usr/bin/printf", "%.1f", "1"], env=environment) == b"1,0"
    return environment


def test_a_decimal_comma_changes_nothing(german, model, tmp_path):
    profile = tmp_path / "p"
    flags = ("--build", "index=32", "--build", "index=64", "--tolerance", "2.5%", "-o", profile)
    opscope("record", model, *flags, *QUICK, env=german)
    assert report(profile)["tolerance"] == 0.025
    assert query(profile, "SELECT DISTINCT typeof(latency_ns) FROM runs") == [("integer",)]
    for form in ("text", "json", "csv", "markdown", "html"):
        words = ("compare", profile, "--format", form)
        assert opscope(*words, env=german).stdout == opscope(*words, env={"LC_ALL": "C"}).stdout
    for view in ("compare", "graph"):
        pictures = [tmp_path / f"{view}{i}.png" for i in range(2)]
        for picture, environment in zip(pictures, (german, {"LC_ALL": "C.UTF-8"}), strict=True):
            opscope("view", profile, "--view", view, "--screenshot", picture, env=environment)
        assert pictures[0].read_bytes() == pictures[1].read_bytes()


def test_numbers_in_strings_keep_their_point(german, tmp_path):
    nodes = [
        helper.make_node("Cast", ["text"], ["number"], to=1),
        helper.make_node("Mul", ["x", "number"], ["y"]),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [1], {"text": np.array(["1.5"], object)})
    assert harness.run(model, {"x": np.float32([2])}, tmp_path, env=german)[0] == 3


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"PK\x03\x04archive/data.pkl", "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
@pytest.mark.parametrize("name", ["model.pt", "model.onnx", "model-symbol.json"])
def test_what_is_no_model_is_named(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert words in error_of("run", tmp_path / name, "--save", tmp_path / "out")


def test_external_weights_that_were_never_pulled_are_named(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    model = harness.small_model(tmp_path / "model.onnx", **options)
    (tmp_path / "weights.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in error_of("run", model, "--save", tmp_path / "out")
