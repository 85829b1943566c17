"""Motion parallax between two aligned views of a face: how far it turned, and the depth that the turn reveals.

Under a small yaw, each point moves sideways in proportion to its depth. A homography explains all motion of a plane, so
the flow that remains without it is a depth map, up to scale.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import ByteArray, FloatArray
from mien.imaging.crop import CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform

_GEOMETRY = CropGeometry(80, 80, eye_distance=32.0, eye_row=25.0)
_MEAN_WINDOW, _CONTRAST_WINDOW = (15, 15), (31, 31)
_NOISE_CONTRAST, _OUTPUT_CONTRAST = 2, 40  # In gray levels.

_PIXEL_GRID = np.dstack(np.meshgrid(np.arange(_GEOMETRY.width), np.arange(_GEOMETRY.height))).astype(np.float32)
# In face coordinates, but with y measured from the nose.
_X = (_PIXEL_GRID[..., 0] - _GEOMETRY.between_eyes.real) / _GEOMETRY.eye_distance
_Y = (_PIXEL_GRID[..., 1] - _GEOMETRY.eye_row) / _GEOMETRY.eye_distance - 0.5
_IS_FACE = (_X / 0.85) ** 2 + (_Y / 0.95) ** 2 < 1
_AFFINE_BASIS = [np.ones_like(_X), _X, _Y]
_RIDGE = np.exp(-((_X / 0.4) ** 2) - ((_Y - 0.1) / 0.6) ** 2)  # The middle of a face, which is nearest the camera.
_HORIZONTAL_BASIS = np.stack([_RIDGE, *_AFFINE_BASIS], axis=-1)
_VERTICAL_BASIS = np.stack([_X * _Y, _Y * _Y, *_AFFINE_BASIS], axis=-1)

_NOSE_WINDOW = (abs(_X) <= 0.3) & (abs(_Y - 0.05) <= 0.15)
_NOSE_QUANTILE = 0.75  # The nearest part of the window. Elsewhere, as beside a crease, noise can look convex.
_RELIEF_RADIUS = 0.625 * _GEOMETRY.eye_distance  # From the nose tip to its bridge, or to the lower lip.
_RELIEF_OFFSETS = np.round(_RELIEF_RADIUS * np.exp(1j * np.linspace(0, np.pi, 24, endpoint=False)))
# A head is twice as convex from side to side as from the brow to the chin.
_RELIEF_WEIGHTS = 1 / (1 + (_RELIEF_OFFSETS.real / _RELIEF_RADIUS) ** 2)


class Parallax(NamedTuple):
    yaw: float  # The motion of the face's middle against its sides, in eye distances. 0.1 is about 12 degrees.
    correlation: float  # Of the two views, after the flow is undone.
    residual_flow: FloatArray  # Horizontal, without the homography, in eye distances.


def extract_view(gray_pyramid: Pyramid, transform: SimilarityTransform) -> ByteArray:
    """Return the aligned face with its local contrast normalized, since a turn changes the shading."""
    pixels = gray_pyramid.warp_face(transform, _GEOMETRY).astype(np.float32)
    detail = pixels - cv2.blur(pixels, _MEAN_WINDOW)
    contrast = np.sqrt(np.maximum(cv2.blur(detail * detail, _CONTRAST_WINDOW), 0)) + _NOISE_CONTRAST
    return np.clip(128 + _OUTPUT_CONTRAST * detail / contrast, 0, 255).astype(np.uint8)


class ParallaxEstimator:
    """Dense inverse search optical flow (Kroeger et al. 2016), then weighted least squares. Not thread-safe."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(0)
        self._flow.setVariationalRefinementIterations(2)

    def measure_parallax(self, source: ByteArray, target: ByteArray) -> Parallax:
        """`yaw` is positive if the face turned toward the image's right from `source` to `target`."""
        flow = self._flow.calc(source, target, None)  # type: ignore[call-overload]
        restored = cv2.remap(target, flow + _PIXEL_GRID, None, cv2.INTER_LINEAR)
        correlation = cv2.matchTemplate(restored[_IS_FACE, None], source[_IS_FACE, None], cv2.TM_CCOEFF_NORMED).item()
        horizontal, vertical = np.moveaxis(flow / _GEOMETRY.eye_distance, -1, 0)
        # A yaw leaves depth out of the vertical flow, which therefore gives the homography's perspective terms.
        x_perspective, y_perspective, *_ = _fit_flow(vertical, _VERTICAL_BASIS, cv2.Sobel(source, cv2.CV_32F, 0, 1))
        horizontal = horizontal - _X * (x_perspective * _X + y_perspective * _Y)
        yaw, *affine = _fit_flow(horizontal, _HORIZONTAL_BASIS, cv2.Sobel(source, cv2.CV_32F, 1, 0))
        residual_flow = horizontal - sum(weight * term for weight, term in zip(affine, _AFFINE_BASIS, strict=True))
        return Parallax(yaw, correlation, residual_flow)


def measure_relief(motions: Sequence[Parallax]) -> float:
    """Return how far the nose stands out along the line where it does so least, relative to the depth of the face.

    Paper bends without stretching, so a straight line lies in it through every point, and its relief is 0.
    """
    depth = cv2.blur(np.median([each.residual_flow / each.yaw for each in motions], axis=0), (5, 5))
    rows, columns = (indexes[:, None] for indexes in np.nonzero(_NOSE_WINDOW))
    row_offsets, column_offsets = _RELIEF_OFFSETS.imag.astype(int), _RELIEF_OFFSETS.real.astype(int)
    ends = depth[rows + row_offsets, columns + column_offsets] + depth[rows - row_offsets, columns - column_offsets]
    reliefs, nose_depths = ((depth[rows, columns] - ends / 2) * _RELIEF_WEIGHTS).min(axis=1), depth[_NOSE_WINDOW]
    return float(reliefs[nose_depths >= np.quantile(nose_depths, _NOSE_QUANTILE)].mean())


def _fit_flow(flow: FloatArray, basis: FloatArray, gradient: cv2.typing.MatLike) -> list[float]:
    """Return the coefficients of `basis`. Flow is reliable where the image has a gradient along it."""
    terms = basis[_IS_FACE].astype(np.float64)
    weighted = terms * (cv2.blur(np.square(gradient), (5, 5))[_IS_FACE, None] + 1)
    return np.linalg.solve(weighted.T @ terms, weighted.T @ flow[_IS_FACE]).tolist()
