"""The local binary pattern (LBP) operator, with bilinear sampling.

Ojala, Pietikainen and Maenpaa 2002, "Multiresolution Gray-Scale and Rotation Invariant Texture Classification with
Local Binary Patterns". Bit i of a pixel's code is set if neighbor i is at least as bright as the pixel.
"""

import math
from functools import lru_cache

import numpy as np
from numba import njit, uint8, uint16
from numpy.typing import NDArray

from mien.arrays import make_read_only

_FIXED_POINT_ONE = (
    256  # Interpolation is in fixed point, so that a weighted sum of bytes fits 16 bits and ties are exact.
)
_MAX_POINT_COUNT = 8  # A code is one byte.


def compute_lbp_codes(
    image: NDArray[np.uint8], radius_x: float, radius_y: float | None = None, point_count: int = 8
) -> NDArray[np.uint8]:
    """Return the (height - 2 * ceil(radius_y), width - 2 * ceil(radius_x)) codes of the interior of `image`.

    The neighbors lie on a circle, or on an ellipse if `radius_y` is given. Bit 0 is the neighbor to the right, and the
    rest follow counterclockwise.
    """
    radius_y = radius_x if radius_y is None else radius_y
    height, width = image.shape
    left, top = math.ceil(radius_x), math.ceil(radius_y)
    if not 1 <= point_count <= _MAX_POINT_COUNT or min(left, top) < 1 or width <= 2 * left or height <= 2 * top:
        raise ValueError(
            f"point_count is {point_count} and the radii are ({radius_x}, {radius_y}), expected "
            f"1 to {_MAX_POINT_COUNT} points, and positive radii that fit in the {width}x{height} image."
        )
    pixels = make_read_only(image).ravel()
    codes = np.zeros((height, width), np.uint8)
    write_lbp_codes(
        pixels, top * width + left, *compute_neighbor_taps(radius_x, radius_y, point_count, width), codes.ravel()
    )
    return codes[top:-top, left:-left]


@lru_cache(maxsize=256)
def compute_neighbor_taps(
    radius_x: float, radius_y: float, point_count: int, width: int
) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
    """Return the (point_count, 4) flat offsets of the pixels around each neighbor, and their fixed-point weights."""
    angles = 2 * np.pi * np.arange(point_count) / point_count
    x, y = np.round(radius_x * np.cos(angles), 6), np.round(-radius_y * np.sin(angles), 6)
    columns = np.stack([np.floor(x), np.ceil(x), np.floor(x), np.ceil(x)], axis=1)
    rows = np.stack([np.floor(y), np.floor(y), np.ceil(y), np.ceil(y)], axis=1)
    x_fraction, y_fraction = x % 1, y % 1
    bilinear_weights = np.stack(
        [
            (1 - x_fraction) * (1 - y_fraction),
            x_fraction * (1 - y_fraction),
            (1 - x_fraction) * y_fraction,
            x_fraction * y_fraction,
        ],
        axis=1,
    )
    weights = np.round(bilinear_weights * _FIXED_POINT_ONE)
    weights[np.arange(point_count), bilinear_weights.argmax(axis=1)] += _FIXED_POINT_ONE - weights.sum(axis=1)
    return (rows * width + columns).astype(np.int64), weights.astype(np.uint16)


@njit(nogil=True, cache=True)
def write_lbp_codes(
    pixels: NDArray[np.uint8],
    margin: int,
    offsets: NDArray[np.int64],
    weights: NDArray[np.uint16],
    codes: NDArray[np.uint8],
) -> None:
    """Set the bits of the zeroed `codes`, except for `margin` pixels at each end. Both images are flattened.

    One long loop vectorizes best. Codes near the left and right edges are invalid: their neighbors wrap around.
    """
    centers, out = pixels[margin:-margin], codes[margin:-margin]
    for point in range(len(offsets)):
        a, b = pixels[margin + offsets[point, 0] :], pixels[margin + offsets[point, 1] :]
        c, d = pixels[margin + offsets[point, 2] :], pixels[margin + offsets[point, 3] :]
        wa, wb, wc, wd = weights[point]
        bit = uint8(1 << point)
        if wa == _FIXED_POINT_ONE:  # The neighbor is on the pixel grid.
            for i in range(len(centers)):
                out[i] |= bit if a[i] >= centers[i] else uint8(0)
        else:
            for i in range(len(centers)):
                neighbor = uint16(wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i])
                out[i] |= bit if uint8(neighbor // _FIXED_POINT_ONE) >= centers[i] else uint8(0)
