"""Color texture for presentation attack detection (Boulkenafet, Komulainen and Hadid 2015)."""

import cv2
import numpy as np

from mien.arrays import ByteArray, FloatArray
from mien.features.lbp import compute_lbp_codes

_FACE_SIZE = 64
_CODES = np.arange(256, dtype=np.uint8)
_IS_UNIFORM = np.bitwise_count(_CODES ^ (_CODES >> 1 | _CODES << 7)) <= 2  # At most two circular bit transitions.


def compute_color_lbp(rgb_pixels: ByteArray) -> FloatArray:
    """Return the square roots of the (6 * 59,) uniform LBP frequencies of a face's HSV and YCrCb channels."""
    face = cv2.resize(rgb_pixels, (_FACE_SIZE, _FACE_SIZE), interpolation=cv2.INTER_AREA)
    histograms = []
    for conversion in (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2YCrCb):
        for channel in cv2.split(cv2.cvtColor(face, conversion)):
            codes = compute_lbp_codes(np.asarray(channel, np.uint8), 1)
            frequencies = np.bincount(codes.ravel(), minlength=len(_CODES)) / codes.size
            histograms += [frequencies[_IS_UNIFORM], frequencies[~_IS_UNIFORM].sum(keepdims=True)]
    return np.sqrt(np.concatenate(histograms)).astype(np.float32)
