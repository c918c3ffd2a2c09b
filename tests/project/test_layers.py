"""The arrows of docs/architecture.md, as the includes show them."""

import re
import subprocess

import harness
import pytest

BELOW = {
    "common": set(),
    "engine": {"common"},
    "storage": {"common"},
    "profiler": {"common", "engine", "storage"},
    "views": {"common", "profiler", "storage"},
    "app": {"common", "engine", "profiler", "storage", "views"},
}
# Within a layer, a folder may include only those before it. "." is the layer's own files.
ORDER = {
    "engine": "core graph cpu ops formats cuda passes runtime generation zoo . convert",
    "storage": ". database timeline file traces sharing history",
    "profiler": ". statistics analysis protocol worker cupti launch request study recording "
    "report explain tune history bisect remote",
    "views": "style widgets plot workspace table compare timeline graph pages history record "
    "window",
}
# Who may include a library's headers, directly or through the project's.
HOMES = {
    r"Q[A-Z]\w*$|Qt\w*": ("views/", "app/gui/"),
    r"SQLiteCpp/|sqlite3\.h": ("storage/",),
    r"google/protobuf/|onnx_schema\.pb\.h": ("engine/formats/",),
    r"oneapi/|dnnl": ("engine/cpu/",),
    r"cu(da|dnn|blas|pti)": ("engine/cuda/library/", "profiler/cupti/"),
    r"CLI/": ("app/cli/",),
}
INCLUDES = {
    str(path.relative_to(harness.ROOT)): re.findall(
        r'^#include [<"](.+)[>"]', path.read_text(), re.M
    )
    for layer in BELOW
    for path in (harness.ROOT / layer).rglob("*")
    if path.suffix in {".cpp", ".cu", ".h"}
}


def reached_from(file):
    files = [file]
    for each in files:
        files += [name for name in INCLUDES.get(each, []) if name not in files]
    return files[1:]


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_reaches_only_those_below_it(layer):
    files = [file for file in INCLUDES if file.startswith(f"{layer}/")]
    assert files
    others = BELOW.keys() - BELOW[layer] - {layer} | {"tests"}
    assert [(f, n) for f in files for n in reached_from(f) if n.split("/")[0] in others] == []


def folder_of(file):
    parts = file.split("/")
    return parts[1] if len(parts) > 2 else "."


@pytest.mark.parametrize("layer", ORDER)
def test_a_folder_includes_only_those_before_it(layer):
    order = ORDER[layer].split()
    rank = {f: order.index(folder_of(f)) for f in INCLUDES if f.startswith(f"{layer}/")}
    assert set(rank.values()) == set(range(len(order)))
    assert [(f, n) for f in rank for n in INCLUDES[f] if rank.get(n, -1) > rank[f]] == []


@pytest.mark.parametrize("layer", ORDER)
def test_the_manual_draws_the_folders_in_that_order(layer):
    arrows = " <- ".join(name for name in ORDER[layer].split() if name != ".")
    assert f"{layer}/ {arrows}" in " ".join(
        (harness.ROOT / "docs/architecture.md").read_text().split()
    )


@pytest.mark.parametrize(("library", "homes"), HOMES.items())
def test_a_library_stays_in_its_folders(library, homes):
    users = [f for f in INCLUDES if any(re.match(library, name) for name in reached_from(f))]
    assert users
    assert [file for file in users if not file.startswith(homes)] == []


def test_the_command_links_neither_qt_nor_cuda():
    libraries = subprocess.check_output(["ldd", harness.OPSCOPE], text=True)
    assert "libsqlite3" in libraries
    assert not re.search(r"libQt|libcu(da|dnn|blas|pti)", libraries)
