"""Dense maps, crops and strides against a plain PyTorch network that sees one patch at a time."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from standwise.errors import StandwiseError
from standwise.learners.networks import layers, network
from standwise.learners.networks.crops import Crops, Scaling, cheapest_crops
from standwise.learners.networks.layers import Layer, patch_of, shapes_of
from standwise.learners.networks.network import Network
from standwise.learners.patches import Patches

torch = pytest.importorskip("torch")
functional = torch.nn.functional

PAPERS = {
    "ann": layers.dong_ann(),
    "dong-5": layers.dong_cnn(5),
    "dong-19": layers.dong_cnn(19),
    "sothe": layers.sothe_cnn(33),
    "lenet-14": layers.lenet(14),
    "lenet-28": layers.lenet(28),
}
any_layers = st.lists(
    st.builds(
        Layer,
        size=st.integers(1, 3),
        width=st.sampled_from([0, 2, 5]),
        slope=st.sampled_from([0, 0.3, 1]),
    ),
    max_size=4,
)


def random_network(hidden, outputs=3):
    random = np.random.default_rng(0)
    stack = (*hidden, Layer(size=1, width=outputs))
    shapes = shapes_of(stack, 2)
    return Network(
        inputs=2,
        outputs=outputs,
        layers=stack,
        weights=[random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape) for shape in shapes],
        biases=[random.normal(0, 0.1, shape[0]) for shape in shapes],
        mean=np.array([10.0, 11.0]),
        gain=np.array([0.5, 0.4]),
        target=(5.0, 2.0) if outputs == 1 else None,
    )


def planes_for(model, rows, columns):
    random = np.random.default_rng(1)
    shape = 2, rows + 2 * model.margin, columns + 2 * model.margin
    return np.where(random.random(shape) < 0.03, np.nan, random.normal(10, 2, shape)).astype("f4")


def patch_by_patch(model, planes, stride=1):
    margin, patch = model.margin, model.patch
    centres = planes[:, margin : -margin or None : stride, margin : -margin or None : stride]
    scaled = np.nan_to_num((planes.T - model.mean) * model.gain).T.astype(float)
    corners = stride * np.argwhere(np.ones(centres.shape[1:]))
    values = torch.tensor(np.array([scaled[:, y : y + patch, x : x + patch] for y, x in corners]))
    for layer, weight, bias in zip(model.layers, model.weights, model.biases, strict=True):
        if layer.width:
            kernel = torch.tensor(weight).double().permute(0, 3, 1, 2)
            values = functional.conv2d(values, kernel, torch.tensor(bias).double())
            values = functional.leaky_relu(values, layer.slope)
        else:
            values = functional.max_pool2d(values, layer.size, 2)
    assert values.shape[2:] == (1, 1)
    values = 5 + 2 * values if model.target else values.softmax(1)
    out = values.flatten(1).numpy().T.reshape(-1, *centres.shape[1:])
    return np.where(np.isnan(centres).any(axis=0), np.nan, out)


def test_architectures_are_those_described():
    assert [layer.size for layer in layers.dong_cnn(13)] == [3] * 6 + [1] * 3
    assert [layer.size for layer in layers.dong_cnn(53)] == [9] * 2 + [7] * 6 + [1]
    assert all(patch_of(layers.dong_cnn(patch)) == patch for patch in range(5, 54, 2))
    assert [layer.size for layer in layers.sothe_cnn(33)] == [3, 3, 3, 3, 3, 2, 2, 2, 2]
    assert patch_of(layers.sothe_cnn(33)) == 33
    assert [layers.lenet(chip)[-1].size for chip in (14, 28, 56, 84)] == [1, 4, 11, 18]
    assert [patch_of(layers.lenet(chip)) for chip in (14, 15, 28, 31, 56)] == [14, 14, 28, 28, 56]


@pytest.mark.parametrize("stride", [1, 4, 7, 28])
@pytest.mark.parametrize("name", PAPERS)
def test_dense_equals_patch_by_patch(name, stride):
    model = random_network(PAPERS[name], outputs=1 if "dong" in name else 3)
    planes = planes_for(model, 3 * stride + 2, 4 * stride + 1)
    expected = patch_by_patch(model, planes, stride)
    np.testing.assert_allclose(model.predict_planes(planes, stride), expected, atol=5e-5)


@settings(max_examples=80)
@given(any_layers, st.integers(1, 9), st.integers(1, 40), st.integers(1, 12))
def test_any_layers_stream_through_in_strips(hidden, stride, rows, columns):
    model = random_network(hidden)
    planes = planes_for(model, rows, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "STRIP_PIXELS", 1)
        mapped = model.predict_planes(planes, stride)
    np.testing.assert_allclose(mapped, patch_by_patch(model, planes, stride), atol=2e-5)


@given(any_layers, st.integers(1, 4), st.sampled_from([0.05, 0.5, 1]))
def test_samples_in_crops_equal_patch_by_patch(hidden, lattice, density):
    model = random_network(hidden)
    planes = planes_for(model, 11 * lattice, 9 * lattice)
    random = np.random.default_rng(2)
    block, row, column = random.permutation(np.argwhere(random.random((2, 11, 9)) < density)).T
    blocks = [planes, planes + 1]
    patches = Patches(blocks, block, row * lattice + model.margin, column * lattice + model.margin)
    expected = np.stack([patch_by_patch(model, one, lattice) for one in blocks])
    np.testing.assert_allclose(
        model.predict_rows(patches), expected[block, :, row, column], atol=2e-5
    )


@pytest.mark.parametrize("name", PAPERS)
def test_tiles_in_threads_meet_without_seams(name):
    model = random_network(PAPERS[name])
    planes = planes_for(model, 70, 90)
    whole = model.predict_planes(planes)
    # Beyond AVX-512, oneDNN may sum in an order that depends on the tile's shape.
    exact = torch.backends.cpu.get_cpu_capability() == "AVX512"

    def check(tile):
        top, left, bottom, right = tile
        part = planes[:, top : bottom + 2 * model.margin, left : right + 2 * model.margin]
        expected = whole[:, top:bottom, left:right]
        np.testing.assert_allclose(model.predict_planes(part), expected, 0, 0 if exact else 1e-5)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, [(0, 0, 1, 1), (3, 5, 10, 14), (6, 26, 70, 90), (67, 0, 70, 90)]))


@pytest.mark.parametrize("patch", [5, 6])
@pytest.mark.parametrize(("side", "stride"), [(1, 0), (3, 1), (3, 2)])
def test_a_turned_patch_turns_about_its_sample(patch, side, stride):
    image = np.arange(400, dtype=np.float32).reshape(1, 20, 20)
    place = np.indices((side, side)).reshape(2, -1)[:, :5]
    (row, column), zeros = 6 + place * stride, np.zeros(place.shape[1], int)
    crops = Crops(Patches([image], zeros, row, column), patch, side, stride, zeros, place)
    batch = crops.batch(np.zeros(8, int), Scaling(*np.float32([[0], [1]])), np.arange(8))
    reach = patch // 2
    for sample, (y, x) in enumerate(zip(row, column, strict=True)):
        around = image[0, y - reach : y + reach + 1, x - reach : x + reach + 1]
        expected = [
            np.rot90(one, k)[:patch, :patch] for one in (around, around.T) for k in range(4)
        ]
        seen = [
            batch.pixels[crop, top * stride :, left * stride :, 0][:patch, :patch]
            for crop, top, left in batch.places.T[batch.samples == sample]
        ]
        assert {one.tobytes() for one in seen} == {one.tobytes() for one in expected}


def test_plots_share_a_crop_and_lone_samples_do_not():
    image = np.zeros((4, 500, 500), np.float32)
    corners = np.array([[20, 93, 301], [41, 222, 407]])
    row, column = (corners[:, :, None] + np.indices((5, 5)).reshape(2, 1, -1)).reshape(2, -1)
    plots, groups = Patches([image], 0 * row, row, column), np.arange(3).repeat(25)
    assert list(cheapest_crops(plots, layers.dong_cnn(13), groups).sizes) == [25] * 3
    assert cheapest_crops(plots[np.array([0, 25, 50])], layers.dong_cnn(13)).pixels == 13


def test_thinned_crops_still_hold_each_samples_own_patch():
    model = random_network(PAPERS["sothe"])
    planes = planes_for(model, 20, 23)
    row, column = np.indices((20, 23)).reshape(2, -1) + model.margin
    crops = cheapest_crops(Patches([planes], 0 * row, row, column), model.layers, free=8)
    batch = crops.batch(np.arange(len(crops)), Scaling(*np.float32([[0, 0], [1, 1]])))
    crop, top, left = batch.places
    centres = batch.pixels[crop, top * crops.stride + 16, left * crops.stride + 16]
    assert crops.stride > 1
    assert sorted(batch.samples) == list(range(460))
    np.testing.assert_array_equal(centres, np.nan_to_num(planes[:, row, column].T[batch.samples]))


def test_a_network_is_json_and_arrays():
    model, arrays = random_network(PAPERS["sothe"]).on("auto"), []
    text = json.dumps(
        model.model_dump(), default=lambda array: arrays.append(array) or {"$": len(arrays) - 1}
    )
    fields = json.loads(
        text, object_hook=lambda found: arrays[found["$"]] if "$" in found else found
    )
    planes = planes_for(model, 4, 5)
    loaded = Network.model_validate(fields).on("auto")
    np.testing.assert_array_equal(loaded.predict_planes(planes), model.predict_planes(planes))
    assert "auto" not in text


@pytest.mark.parametrize(
    "damage",
    [{"inputs": 3}, {"outputs": 2}, {"biases": ()}, {"target": (0, 1)}, {"gain": np.ones(1)}],
)
def test_a_damaged_network_is_refused(damage):
    with pytest.raises(ValidationError):
        Network.model_validate(random_network(PAPERS["lenet-14"]).model_dump() | damage)


def test_wrong_inputs_are_named():
    model = random_network(PAPERS["dong-5"])
    with pytest.raises(StandwiseError, match="2 features, not 3"):
        model.predict_planes(np.zeros((3, 9, 9)))
    with pytest.raises(StandwiseError, match="no device 'cuda:99'"):
        model.on("cuda:99")
