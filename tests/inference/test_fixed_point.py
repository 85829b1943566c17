import numpy as np
import pytest

from mien.inference.convolution import Convolution
from mien.inference.fixed_point import (
    ONE,
    Unit,
    add_upsampled,
    allocate_shorts,
    apply_stem,
    apply_unit,
    build_stem_panels,
    pool_maxima,
)
from tests.support.convolutions import apply_activation, extract_windows, generate_array

TOLERANCE = 0.01


def generate_layer(*shape, slope, gain):
    return Convolution(gain * generate_array(*shape), generate_array(shape[0]) / 2, np.full(shape[0], slope))


def generate_unit_layers(input_count, output_count, slope=0):
    return (
        generate_layer(output_count, input_count, 1, 1, slope=1, gain=input_count**-0.5),
        generate_layer(output_count, 1, 3, 3, slope=slope, gain=0.3),
    )


def compute_reference_unit(pointwise, depthwise, tensor):
    windows = extract_windows(apply_activation(tensor @ pointwise.weights[:, :, 0, 0].T, pointwise), 1)
    return apply_activation(np.einsum("yxcij,cij->yxc", windows, depthwise.weights[:, 0]), depthwise)


def compute_reference_maxima(tensor):
    return tensor.reshape(len(tensor) // 2, 2, -1, 2, tensor.shape[2]).max(axis=(1, 3))


def convert_to_shorts(tensor):
    shorts = allocate_shorts(*tensor.shape)
    shorts[:] = np.rint(tensor * ONE)
    return shorts


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize(("shape", "output_count"), [((1, 1, 16), 16), ((2, 3, 64), 16), ((7, 10, 32), 64)])
def test_apply_unit_equals_float_reference(shape, output_count, slope):
    tensor, layers = generate_array(*shape), generate_unit_layers(shape[2], output_count, slope)
    output = apply_unit(Unit.from_convolutions(*layers), convert_to_shorts(tensor), False)
    np.testing.assert_allclose(output / ONE, compute_reference_unit(*layers, tensor), atol=TOLERANCE)


def test_pooled_unit_equals_maxima_of_unit():
    unit, tensor = Unit.from_convolutions(*generate_unit_layers(16, 32)), convert_to_shorts(generate_array(6, 10, 16))
    output = apply_unit(unit, tensor, False)
    np.testing.assert_array_equal(pool_maxima(output), compute_reference_maxima(output))
    np.testing.assert_array_equal(apply_unit(unit, tensor, True), compute_reference_maxima(output))


@pytest.mark.parametrize("channel_count", [1, 3])
def test_apply_stem_equals_float_reference_on_padded_image(channel_count):
    pixels = np.random.default_rng(0).integers(0, 256, (13, 21, channel_count), np.uint8)
    stem, layers = generate_layer(16, channel_count, 3, 3, slope=0, gain=0.001), generate_unit_layers(16, 16)
    windows = extract_windows(np.pad(pixels, ((0, 3), (0, 3), (0, 0))), 2)
    tensor = apply_activation(np.einsum("yxcij,ocij->yxo", windows, stem.weights), stem)
    output = apply_stem(build_stem_panels(stem), Unit.from_convolutions(*layers), pixels, 16, 24)
    expected = compute_reference_maxima(compute_reference_unit(*layers, tensor))
    np.testing.assert_allclose(output / ONE, expected, atol=TOLERANCE)


def test_results_beyond_the_range_saturate():
    ones = np.ones(16, np.float32)
    pointwise, depthwise = (Convolution(np.full((16, *shape), 0.4), ones, ones) for shape in ((16, 1, 1), (1, 3, 3)))
    for value, expected in (10, 2**15 - 1), (-10, -(2**15)):
        tensor = convert_to_shorts(np.full((3, 3, 16), value))
        assert (apply_unit(Unit.from_convolutions(pointwise, depthwise), tensor, False) == expected).all()


def test_add_upsampled_adds_each_pixel_to_its_block():
    tensor, coarse = convert_to_shorts(generate_array(4, 6, 32)), convert_to_shorts(generate_array(2, 3, 32))
    expected = tensor + coarse.repeat(2, axis=0).repeat(2, axis=1)
    add_upsampled(tensor, coarse)
    np.testing.assert_array_equal(tensor, expected)


def test_layers_reject_shapes_that_would_read_out_of_bounds():
    unit = Unit.from_convolutions(*generate_unit_layers(16, 16))
    for shape, is_pooled in ((2, 2, 32), False), ((3, 2, 16), True):
        with pytest.raises(ValueError, match="do not agree"):
            apply_unit(unit, allocate_shorts(*shape), is_pooled)
    with pytest.raises(ValueError, match="do not agree"):
        add_upsampled(allocate_shorts(4, 4, 16), allocate_shorts(1, 2, 16))
