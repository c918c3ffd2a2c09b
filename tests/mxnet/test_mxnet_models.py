"""Published MXNet models, most of which come without weights."""

import harness
import numpy as np
import pytest
from symbols import DATA, PUBLISHED, command, needs_data, shape_of

pytestmark = needs_data


@pytest.mark.parametrize("name", PUBLISHED)
def test_outputs_are_in_a_normal_range(name, tmp_path):
    shape = (1, 3, 96, 96) if name.startswith("fcn") else shape_of(name)
    flags = ("--shape", "x".join(map(str, shape)), "--save", tmp_path / "out")
    done = harness.opscope("run", DATA / f"{name}-symbol.json", *flags)
    assert ("weights are seeded" in done.stderr) != any(DATA.glob(f"{name}-*.params"))
    for output in harness.saved_outputs(tmp_path / "out"):
        sizes = abs(output[output != 0])
        assert sizes.min() > np.finfo(np.float32).tiny
        assert 1e-4 < sizes.max() < 1e3
        assert output.max() > output.min()


@pytest.mark.parametrize("name", ["lenet", "mtcnn_det3", "mobilenet1.0_int8"])
def test_records_without_a_shape(name, tmp_path):
    profile = tmp_path / "m.opscope"
    harness.opscope("record", DATA / f"{name}-symbol.json", "--seconds", 0.2, "-o", profile)
    expected = "_sg_mkldnn_conv" if "int8" in name else "Convolution"
    assert expected in harness.opscope("compare", profile, "-v").stdout


def test_a_guessed_side_fits_the_windows_of_every_branch(tmp_path):
    symbol = DATA / "ssd300_vgg16_int8-symbol.json"
    harness.opscope("run", symbol, "--save", tmp_path / "out")
    assert harness.saved_outputs(tmp_path / "out")[2].shape == (1, 100, 4)


def test_upstream_params_of_the_oldest_layout_are_read_to_their_end(tmp_path):
    (tmp_path / "m.params").symlink_to(DATA / "legacy_ndarray_v0.params")
    (tmp_path / "m-symbol.json").symlink_to(DATA / "lenet-symbol.json")
    assert "6 arrays without names" in harness.error_of(*command(tmp_path / "m-symbol.json"))
