"""Pose correction: a small regressor predicts a warp that moves the eyes, nose and mouth to their mean positions.

The warp is affine, plus a displacement proportional to the depth of a generic face. That is how a rigid head moves
under orthographic projection, so it undoes yaw, pitch and a wrong aspect ratio.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import float32, njit, uint32, uint64

from mien.arrays import ByteArray, FloatArray, make_read_only
from mien.engines.base import Arrays
from mien.engines.mslbp.descriptor import REGION_HEIGHT, REGION_LEFT, REGION_TOP, REGION_WIDTH
from mien.engines.validation import read_array
from mien.features.gradient_histograms import FEATURE_COUNT, PATCH_SIZE, compute_gradient_histograms
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE, Crop
from mien.imaging.resampling import downsample_2x
from mien.inference.perceptron import Perceptron

HIDDEN_UNIT_COUNT = 96
TERM_COUNT = 4  # The x and the y displacement are each linear in (1, x, y, depth).

_PATCH_TOP, _PATCH_LEFT = int(EYE_ROW) - 30, SIZE // 2 - PATCH_SIZE  # The patch is at half resolution.
_MAX_WEIGHT = 1000  # Fitted weights are below 20. With this bound, no displacement overflows float32.
_MAX_DEPTH = 4  # In eye distances.
_SUBPIXEL_BITS = 5
_SUBPIXEL_COUNT = 1 << _SUBPIXEL_BITS
_MAX_COORDINATE = (SIZE - 1) * _SUBPIXEL_COUNT - 1  # The four neighbors of any coordinate up to this are in the crop.
_CENTER_COLUMN = (SIZE - 1) / 2


@dataclass(frozen=True)
class PoseCorrection:
    regressor: Perceptron  # From FEATURE_COUNT inputs, through HIDDEN_UNIT_COUNT, to 2 * TERM_COUNT outputs.
    depth_map: FloatArray  # (REGION_HEIGHT, REGION_WIDTH), in eye distances

    def correct_crop(self, crop: Crop) -> Crop:
        """Return a grayscale crop in which the descriptor's region is frontal. The rest is black."""
        pixels = make_read_only(crop.gray_pixels).reshape(SIZE, SIZE)
        coefficients = self.regressor.compute_outputs(compute_pose_features(pixels)).reshape(2, TERM_COUNT)
        return Crop(warp_region(pixels, coefficients, self.depth_map), crop.roll)

    def to_arrays(self) -> Arrays:
        return {
            "pose_hidden_layer": self.regressor.layers[0],
            "pose_output_layer": self.regressor.layers[1],
            "pose_depth_map": self.depth_map.astype(np.float16),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        """Return None for a model that has no pose correction."""
        shapes_and_bounds = {
            "pose_hidden_layer": ((FEATURE_COUNT + 1, HIDDEN_UNIT_COUNT), _MAX_WEIGHT),
            "pose_output_layer": ((HIDDEN_UNIT_COUNT + 1, 2 * TERM_COUNT), _MAX_WEIGHT),
            "pose_depth_map": ((REGION_HEIGHT, REGION_WIDTH), _MAX_DEPTH),
        }
        if arrays.keys().isdisjoint(shapes_and_bounds):
            return None
        *layers, depth_map = (
            read_array(arrays, name, np.float16, shape, -bound, bound)
            for name, (shape, bound) in shapes_and_bounds.items()
        )
        return cls(Perceptron(layers), depth_map.astype(np.float32, order="C"))


def compute_pose_features(pixels: ByteArray) -> FloatArray:
    """Return the regressor's (FEATURE_COUNT,) input for the (SIZE, SIZE) `pixels`: HOG from the brows to the chin."""
    patch = pixels[_PATCH_TOP : _PATCH_TOP + 2 * PATCH_SIZE, _PATCH_LEFT : _PATCH_LEFT + 2 * PATCH_SIZE]
    return compute_gradient_histograms(downsample_2x(make_read_only(patch.copy()), 1))


@njit(nogil=True, cache=True)
def warp_region(pixels: ByteArray, coefficients: FloatArray, depth_map: FloatArray) -> ByteArray:
    """Return (SIZE, SIZE) pixels that sample `pixels` bilinearly, inside the descriptor's region only.

    A pixel's source is displaced by `coefficients @ (1, x, y, depth)` pixels. `coefficients` is (2, TERM_COUNT), for
    the column and the row, and x and y are in eye distances from the midpoint of the eyes.
    """
    output, source = np.zeros((SIZE, SIZE), np.uint8), pixels.ravel()
    coordinates, neighbors = np.empty((2, REGION_WIDTH), np.int32), np.empty(REGION_WIDTH, np.uint32)
    indexes, offsets = np.empty(REGION_WIDTH, np.uint32), np.arange(REGION_WIDTH).astype(np.float32)
    left_x = (REGION_LEFT - _CENTER_COLUMN) / EYE_DISTANCE
    # Separate loops, so that all but the gather vectorize.
    for row in range(REGION_HEIGHT):
        y = (REGION_TOP + row - EYE_ROW) / EYE_DISTANCE
        for axis in range(2):
            constant, x_factor, y_factor, depth_factor = coefficients[axis]
            start = (REGION_TOP + row if axis else REGION_LEFT) + constant + x_factor * left_x + y_factor * y
            origin = float32(_SUBPIXEL_COUNT * start + 0.5)
            step = float32(_SUBPIXEL_COUNT * (1 - axis + x_factor / EYE_DISTANCE))
            depth_step = float32(_SUBPIXEL_COUNT * depth_factor)
            for i in range(REGION_WIDTH):
                coordinate = origin + step * offsets[i] + depth_step * depth_map[row, i]
                coordinates[axis, i] = np.int32(min(max(coordinate, float32(0)), float32(_MAX_COORDINATE)))
        for i in range(REGION_WIDTH):
            indexes[i] = (coordinates[1, i] >> _SUBPIXEL_BITS) * SIZE + (coordinates[0, i] >> _SUBPIXEL_BITS)
        for i in range(REGION_WIDTH):
            upper, lower = uint64(indexes[i]), uint64(indexes[i]) + uint64(SIZE)
            upper_pair = source[upper] | source[upper + uint64(1)] << 8
            neighbors[i] = upper_pair | source[lower] << 16 | source[lower + uint64(1)] << 24
        output_row = output[REGION_TOP + row, REGION_LEFT:]
        for i in range(REGION_WIDTH):
            right, down = coordinates[0, i] & _SUBPIXEL_COUNT - 1, coordinates[1, i] & _SUBPIXEL_COUNT - 1
            # Both rows are interpolated along x at once, in 16 bits each.
            rows = uint32(
                (neighbors[i] & 0xFF00FF) * (_SUBPIXEL_COUNT - right) + (neighbors[i] >> 8 & 0xFF00FF) * right
            )
            total = uint32((rows & 0xFFFF) * (_SUBPIXEL_COUNT - down) + (rows >> 16) * down + _SUBPIXEL_COUNT**2 // 2)
            output_row[i] = total >> 2 * _SUBPIXEL_BITS
    return output
