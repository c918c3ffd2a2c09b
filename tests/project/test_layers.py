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
# Who may include a library's headers, directly or through the project's.
HOMES = {
    r"Q[A-Z]\w*$|Qt\w*": ("views/", "app/gui/"),
    r"SQLiteCpp/|sqlite3\.h": ("storage/",),
    r"google/protobuf/|onnx_schema\.pb\.h": ("engine/formats/",),
    r"oneapi/|dnnl": ("engine/backends/",),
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


@pytest.mark.parametrize(("library", "homes"), HOMES.items())
def test_a_library_stays_in_its_folders(library, homes):
    users = [f for f in INCLUDES if any(re.match(library, name) for name in reached_from(f))]
    assert users
    assert [file for file in users if not file.startswith(homes)] == []


def test_the_command_links_neither_qt_nor_cuda():
    libraries = subprocess.check_output(["ldd", harness.OPSCOPE], text=True)
    assert "libsqlite3" in libraries
    assert not re.search(r"libQt|libcu(da|dnn|blas|pti)", libraries)
