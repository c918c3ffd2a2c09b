"""The real library, as far as it shows without a GPU: its code, its links, and its refusal."""

import functools
import os
import re
import subprocess
from pathlib import Path

import harness
import pytest

LIBRARY = harness.CUDA_DOUBLE.with_name("libopscope-cuda.so")


@functools.cache
def dump(*flags):
    path = os.environ.get("OPSCOPE_CUDA_TOOLS", "") + os.pathsep + os.environ["PATH"]
    text = subprocess.check_output(["cuobjdump", *flags, LIBRARY], env={"PATH": path}, text=True)
    return subprocess.check_output(["c++filt"], input=text, text=True)


def kernels(flag, pattern):
    parts = re.split(r"Function ?:? ", dump(flag))[1:]
    return [part for part in parts if re.search(pattern, part.splitlines()[0])]


def test_it_holds_code_for_sm_90_and_ptx_for_sm_75():
    sources = len(list((harness.ROOT / "engine/cuda/library").glob("*.cu")))
    assert dump("--list-elf").count(".sm_90.cubin") == sources
    assert dump("--list-ptx").count(".sm_75.ptx") == sources


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("batch_norm_(columns|planes)<", 16),
        (r"copy_strided<[\w ]+, unsigned (char, 16|short, 8|int, 4|long, 2)>", 8),
        (r"map_elements<[\w ]+, float, 4>", 2),
    ],
)
def test_tuned_kernels_move_128_bits_and_do_not_spill(pattern, count):
    code = kernels("--dump-sass", pattern)
    assert len(code) == count
    assert all(re.search(r"LDG\.E\.128", text) and "STG.E.128" in text for text in code)
    # CUDA's sinf and cosf keep 32 bytes there, for reducing a large argument.
    most = 32 if "map" in pattern else 0
    usage = kernels("--dump-resource-usage", pattern)
    assert [int(re.search(r"STACK:(\d+)", text)[1]) <= most for text in usage] == [True] * count


def test_naive_kernels_do_not():
    code = kernels("--dump-sass", "batch_norm_naive<")
    assert len(code) == 8
    assert not any("LDG.E.128" in text for text in code)


def test_only_the_library_links_cuda():
    def needed(path):
        return subprocess.check_output(["readelf", "--dynamic", path], text=True)

    for name in ("libcudart.", "libcublas.", "libcudnn."):
        assert name in needed(LIBRARY)
        assert name not in needed(harness.OPSCOPE)
    assert "libcupti." not in needed(LIBRARY)


def test_it_knows_every_library_to_look_for():
    linked = subprocess.check_output(["ldd", LIBRARY], text=True)
    sought = (harness.ROOT / "engine/cuda/nvidia_libraries.cpp").read_text()
    assert set(re.findall(r"(libcu\S+) =>", linked)) == set(re.findall(r'"(libcu\S+)"', sought))


def test_cmake_finds_the_cudnn_of_pip(tmp_path):
    cache = (LIBRARY.parents[1] / "CMakeCache.txt").read_text()
    found = dict(re.findall("^(CMAKE_COMMAND|CMAKE_MAKE_PROGRAM|CUDNN_.*):.*=(.*)", cache, re.M))
    package = tmp_path / "nvidia/cudnn"
    (package / "lib").mkdir(parents=True)
    (package / "lib/libcudnn.so.9").symlink_to(found["CUDNN_LIBRARY"])
    (package / "include").mkdir()
    (package / "include/cudnn.h").symlink_to(Path(found["CUDNN_INCLUDE_DIR"], "cudnn.h"))
    # With a toolkit that has no cuDNN, on a system that has none either.
    (tmp_path / "FindCUDAToolkit.cmake").write_text("set(CUDAToolkit_FOUND ON)")
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.25)
        project(finding NONE)
        set(CMAKE_MODULE_PATH {tmp_path})
        set(CMAKE_SYSTEM_PROCESSOR none)
        set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
        set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
        include({harness.ROOT}/cmake/Cuda.cmake)""")
    tool = f"-DCMAKE_MAKE_PROGRAM={found['CMAKE_MAKE_PROGRAM']}"
    command = [found["CMAKE_COMMAND"], "-GNinja", tool, "-S", tmp_path, "-B", tmp_path / "build"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    paths = re.findall("^CUDNN_.*=(.*)", cache, re.M)
    assert paths == [f"{package}/include", f"{package}/lib/libcudnn.so.9"]


@pytest.mark.skipif(not Path("/usr/bin/cmake").exists(), reason="the system has no CMake")
def test_the_systems_cmake_gives_nvcc_the_dialect(tmp_path):
    cache = (LIBRARY.parents[1] / "CMakeCache.txt").read_text()
    tools = re.findall("^CMAKE_(?:C(?:XX)?_COMPILER|MAKE_PROGRAM|PREFIX_PATH):.*", cache, re.M)
    options = ("-GNinja", "-DOPSCOPE_GUI=OFF", *(f"-D{tool}" for tool in tools))
    subprocess.run(["/usr/bin/cmake", "-S", harness.ROOT, "-B", tmp_path, *options], check=True)
    flags = re.findall("FLAGS = .*--generate-code.*", (tmp_path / "build.ninja").read_text())
    assert {tuple(re.findall(r"-std=\S+", line)) for line in flags} == {("-std=c++20",)}


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="this machine has a driver")
def test_with_no_driver_it_loads_and_says_so(model, tmp_path, monkeypatch):
    monkeypatch.delenv("OPSCOPE_CUDA_LIBRARY")
    flags = ("--build", "backend=cuda", "--save", tmp_path / "out")
    assert "there is no NVIDIA driver" in harness.error_of("run", model, *flags, status=4)
