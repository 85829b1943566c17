"""Synthetic capture conditions. One condition degrades many faces alike, as one camera, lamp or accessory would."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mien.arrays import ByteArray, FloatArray
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE
from mien.learning.relighting import build_depth_map, render_shading

type Step = Callable[[FloatArray, Generator], NDArray[np.floating]]  # The generator varies from face to face.

_MIDLINE = (SIZE - 1) / 2
_ROWS, _COLUMNS = np.indices((SIZE, SIZE), np.float32)
_ALIGNMENT_STD = 0.015  # In eye distances.
_STORED_JPEG_QUALITY = 92
_ORDINARY_FRACTION = 0.3  # Without this many plain captures, the network would overestimate the score of clean photos.


@dataclass
class SyntheticCondition:
    steps: list[Step] = field(default_factory=list)
    has_mask: bool = False
    has_dark_lenses: bool = False
    blur_sigma: float = 0  # In eye distances.
    pixel_size: float = 0  # Of a low-resolution source, in eye distances.

    def degrade_face(self, pixels: ByteArray, rng: Generator) -> ByteArray:
        image = pixels.astype(np.float32)
        for step in self.steps:
            image = step(image, rng).astype(np.float32)
        return _compress_image(image, _STORED_JPEG_QUALITY) if rng.random() < 0.5 else _round_image(image)


def sample_condition(rng: Generator, *, allows_objects: bool = True) -> SyntheticCondition:
    """Draw each degradation with its probability, in the order in which a scene and a camera apply them."""
    condition = SyntheticCondition()
    ordinary_steps = ((0.3, _add_exposure), (0.25, _add_sharpening), (0.3, _add_sensor), (0.2, _add_truncation))
    all_steps = (
        (0.25, _add_eyewear),
        (0.1, _add_mask),
        (0.06 * allows_objects, _add_occluder),
        (0.15 * allows_objects, _add_patch),
        (0.3, _add_lamp),
        (0.3, _add_exposure),
        (0.1, _add_flare),
        (0.12, _add_overlay),
        (0.25, _add_distortion),
        (0.3, _add_blur),
        (0.25, _add_sharpening),
        (0.5, _add_sensor),
        (0.2, _add_truncation),
    )
    for probability, add_step in ordinary_steps if rng.random() < _ORDINARY_FRACTION else all_steps:
        if rng.random() < probability:
            add_step(condition, rng)
    return condition


def sample_accessories(rng: Generator) -> SyntheticCondition:
    """Draw several random objects, which stand for headwear, straps, hands and the like."""
    condition = SyntheticCondition()
    for index in rng.choice(4, rng.integers(1, 5), p=[0.3, 0.15, 0.35, 0.2]):
        (_add_patch, _add_occluder, _add_border, _add_shadow)[index](condition, rng)
    return condition


def sample_facial_hair(rng: Generator) -> SyntheticCondition:
    """Draw a moustache, a goatee or a full beard, from stubble to opaque, with vertical strands."""
    top, cheek_rise, half_width, bottom = rng.uniform((0.72, -0.2, 0.45, 1.7), (0.95, 0.55, 1.5, 2.4))
    if rng.random() < 0.15:
        half_width, bottom = rng.uniform((0.35, 1.05), (0.65, 1.25))
    lip_y, lip_half_width, lip_half_height = rng.uniform((1.05, 0.25, 0.04), (1.22, 0.5, 0.18))
    level, contrast, softness = 200 * rng.random() ** 3, rng.uniform(3, 30), rng.uniform(0.02, 0.2)
    opacity, grain_counts = min(rng.uniform(0.4, 1.3), 1), rng.integers((12, 60), (100, SIZE))

    def draw_facial_hair(image: FloatArray, face_rng: Generator) -> FloatArray:
        x = np.abs((_COLUMNS - _MIDLINE) / EYE_DISTANCE + face_rng.normal(0, 0.03))
        y = (_ROWS - EYE_ROW) / EYE_DISTANCE + face_rng.normal(0, 0.03)
        depths = (  # Inside the cheek line, the sides and the jaw, and outside the lips, in eye distances.
            y - top + cheek_rise * (x**2 - 0.8 * np.sin(np.pi * np.minimum(x, 1)) ** 2),
            half_width - x,
            1 - np.cbrt((x / 1.15) ** 3 + (np.abs(y - 0.6) / (bottom - 0.6)) ** 3),
            (np.hypot(x / lip_half_width, (y - lip_y) / lip_half_height) - 1) * lip_half_height,
        )
        alpha = opacity * np.clip(0.5 + np.minimum.reduce(depths) / softness, 0, 1)
        texture = cv2.resize(face_rng.normal(level, contrast, grain_counts).astype(np.float32), (SIZE, SIZE))
        return _blend_images(image, np.asarray(texture), _round_image(255 * alpha))

    return SyntheticCondition([draw_facial_hair])


def _add_eyewear(condition: SyntheticCondition, rng: Generator) -> None:
    half_width, half_height, center_y = rng.uniform((0.32, 0.17, -0.04), (0.46, 0.36, 0.1))
    exponent, thickness, frame_level = rng.uniform(2, 7), int(rng.integers(1, 6)), rng.uniform(0, 70)
    condition.has_dark_lenses = rng.random() < 0.4
    transmission = rng.uniform(0, 0.15) if condition.has_dark_lenses else rng.uniform(0.75, 1)
    angles = np.linspace(0, 2 * np.pi, 40)
    x, y = (np.sign(wave) * np.abs(wave) ** (2 / exponent) for wave in (np.cos(angles), np.sin(angles)))

    def draw_eyewear(image: FloatArray, face_rng: Generator) -> FloatArray:
        lenses, frame, offset = *np.zeros((2, SIZE, SIZE), np.uint8), face_rng.normal(0, 0.03, 2)
        for side in (-1, 1):
            outline = _to_pixels(np.column_stack([0.5 * side + half_width * x, center_y + half_height * y]) + offset)
            cv2.fillPoly(lenses, [outline], 255, cv2.LINE_AA)
            ends = [
                [[0, -0.1], [(0.5 - half_width) * side, -0.1]],
                [[(0.5 + half_width) * side, -0.1], [1.2 * side, -0.1]],
            ]
            cv2.polylines(
                frame, [outline, *(_to_pixels(np.add(end, offset)) for end in ends)], False, 255, thickness, cv2.LINE_AA
            )
        tinted = _blend_images(image, image * transmission + frame_level * (1 - transmission) / 2, lenses)
        return _blend_images(tinted, np.full_like(image, frame_level), frame)

    condition.steps.append(draw_eyewear)


def _add_mask(condition: SyntheticCondition, rng: Generator) -> None:
    condition.has_mask = True
    top, slope, half_width, fold_depth = rng.uniform((0.15, 0.05, 0.9, 0), (0.5, 0.35, 1.2, 0.2))
    levels, fold_period = rng.uniform(15, 245, rng.integers(1, 4)), rng.uniform(8, 18)
    right_edge = np.array([[half_width, top + slope], [0.9 * half_width, 1.3], [0.4, 1.85]])
    outline = np.vstack([[[0, top]], right_edge, right_edge[::-1] * [-1, 1]])

    def draw_mask(image: FloatArray, face_rng: Generator) -> FloatArray:
        alpha = np.zeros((SIZE, SIZE), np.uint8)
        cv2.fillPoly(alpha, [_to_pixels(outline + face_rng.normal(0, 0.04, 2))], 255, cv2.LINE_AA)
        folds = np.maximum(np.sin(2 * np.pi * (_ROWS / fold_period + face_rng.random())), 0) ** 4
        shading = 1 - fold_depth * (folds + np.abs(_COLUMNS - _MIDLINE) / EYE_DISTANCE)
        return _blend_images(image, face_rng.choice(levels) * shading, alpha)

    condition.steps.append(draw_mask)


def _add_occluder(condition: SyntheticCondition, rng: Generator) -> None:
    """A cap, a fringe or an object at the side of the face."""
    angle, distance, level = rng.uniform(-np.pi, 0), rng.uniform(0.35, 0.9), rng.uniform(0, 220)
    depth = ((_COLUMNS - _MIDLINE) * np.cos(angle) + (_ROWS - EYE_ROW) * np.sin(angle)) / EYE_DISTANCE
    condition.steps.append(
        lambda image, face_rng: np.where(depth > face_rng.normal(distance, 0.04), np.float32(level), image)
    )


def _add_patch(condition: SyntheticCondition, rng: Generator) -> None:
    """An object or paint anywhere on the face: a textured blob, or its outline. Half of them are symmetric."""
    center, radii = rng.uniform((-0.7, -0.5), (0.7, 1.5)), rng.uniform(0.15, 0.9, 2)
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 12)))
    outline = center + radii * np.column_stack([np.cos(angles), np.sin(angles)])
    side_count, thickness = int(rng.integers(1, 3)), int(rng.choice([cv2.FILLED, cv2.FILLED, 3, 8, 14]))
    _add_polygon(condition, rng, outline, side_count, thickness)


def _add_polygon(
    condition: SyntheticCondition,
    rng: Generator,
    outline: NDArray[np.floating],
    side_count: int = 1,
    thickness: int = cv2.FILLED,
) -> None:
    """Draw `outline` with a random gray level and texture. With a `side_count` of 2, also draw its mirror image."""
    sides, softness = ([1, 1], [-1, 1])[:side_count], rng.uniform(0.5, 3)
    level, contrast, grain_counts = 255 * rng.random() ** 2, rng.uniform(0, 30), rng.integers(8, SIZE, 2)

    def draw_polygon(image: FloatArray, face_rng: Generator) -> FloatArray:
        alpha, offset = np.zeros((SIZE, SIZE), np.uint8), face_rng.normal(0, 0.03, 2)
        for side in sides:
            cv2.drawContours(alpha, [_to_pixels(outline * side + offset)], 0, 255, thickness)
        texture = cv2.resize(face_rng.normal(level, contrast, grain_counts).astype(np.float32), (SIZE, SIZE))
        return _blend_images(image, np.asarray(texture), np.asarray(cv2.GaussianBlur(alpha, (0, 0), softness)))

    condition.steps.append(draw_polygon)


def _add_border(condition: SyntheticCondition, rng: Generator) -> None:
    """An object that follows part of the face's outline: a thin strap, or a wide and textured band."""
    center_y, half_width, half_height = rng.uniform((0.45, 0.7, 0.85), (0.8, 1.15, 1.3))
    direction = rng.choice([-np.pi / 2, np.pi / 2, rng.uniform(-np.pi, np.pi)])
    angles = direction + np.linspace(-1, 1, 40) * rng.uniform(0.5, np.pi)
    exponent, width = rng.uniform(0.5, 1.2), np.exp(rng.uniform(np.log(0.05), np.log(1.5)))
    edge = np.column_stack([np.sign(wave) * np.abs(wave) ** exponent for wave in (np.cos(angles), np.sin(angles))])
    radii = np.array([half_width, half_height])
    _add_polygon(condition, rng, np.vstack([edge * radii, edge[::-1] * (radii + width)]) + np.array([0, center_y]))


def _add_shadow(condition: SyntheticCondition, rng: Generator) -> None:
    """The shadow of a brim, with a straight edge."""
    angle, distance, softness, depth = rng.uniform((-0.4, -0.5, 0.02, 0.2), (0.4, 0.8, 0.25, 0.8))
    offsets = ((_COLUMNS - _MIDLINE) * np.sin(angle) + (_ROWS - EYE_ROW) * np.cos(angle)) / EYE_DISTANCE
    gain = 1 - depth * (1 - np.tanh((offsets - distance) / softness)) / 2
    condition.steps.append(lambda image, _: image * gain)


def _add_flare(condition: SyntheticCondition, rng: Generator) -> None:
    """Stray light or a reflection, which washes out part of the image."""
    x, y = _to_pixels(rng.uniform((-1.3, -1), (1.3, 2)).astype(np.float32))
    width, height, peak, haze = rng.uniform((8, 8, 0.3, 0), (70, 70, 1, 0.4))
    spot = peak * np.exp(-(((_COLUMNS - x) / width) ** 2 + ((_ROWS - y) / height) ** 2) / 2)
    condition.steps.append(lambda image, _: 255 - (255 - image) * (1 - spot) * (1 - haze))


def _add_overlay(condition: SyntheticCondition, rng: Generator) -> None:
    """Stripes in one or two directions: a fence, the shadow of blinds, or interference."""
    angles, period = rng.uniform(0, np.pi, rng.integers(1, 3)), np.exp(rng.uniform(np.log(5), np.log(70)))
    duty_cycle, opacity, level, phase_std = rng.uniform((0.05, 0.2, 0, 0), (0.4, 1, 255, 0.4))

    def draw_overlay(image: FloatArray, face_rng: Generator) -> FloatArray:
        for angle in angles:
            phase = (_COLUMNS * np.cos(angle) + _ROWS * np.sin(angle)) / period + face_rng.normal(0, phase_std)
            alpha = cv2.blur(_round_image(255 * opacity * (phase % 1 < duty_cycle)), (2, 2))
            image = _blend_images(image, np.full_like(image, level), np.asarray(alpha))
        return image

    condition.steps.append(draw_overlay)


def _add_lamp(condition: SyntheticCondition, rng: Generator) -> None:
    shading = render_shading(20 * int(rng.integers(18)), 15 * int(rng.integers(1, 8)))
    ambient, gain = 10 ** rng.uniform(-2.2, -0.3), rng.uniform(0.6, 2)

    def relight_face(image: FloatArray, face_rng: Generator) -> NDArray[np.floating]:
        shift = face_rng.normal(0, 0.1, 2)[:, None, None] * build_depth_map()  # No two faces have the same relief.
        return image * (_remap_image(shading, _COLUMNS + shift[0], _ROWS + shift[1]) + ambient) * gain

    condition.steps.append(relight_face)


def _add_exposure(condition: SyntheticCondition, rng: Generator) -> None:
    gradient = np.tanh((_COLUMNS - _MIDLINE) / rng.uniform(20, 90)) * rng.normal(0, 0.4)
    gain, gamma = np.exp(rng.uniform(-1.4, 0.7) + gradient), np.exp(rng.normal(0, 0.3))
    condition.steps.append(lambda image, _: 255 * np.clip(image * gain / 255, 0, 1) ** gamma)


def _add_distortion(condition: SyntheticCondition, rng: Generator) -> None:
    """A wrong aspect ratio, a wide-angle lens, and a camera to the side, above or below."""
    stretch = np.exp(rng.uniform(-0.2, 0.2)) if rng.random() < 0.6 else 1
    yaw, pitch = rng.normal(0, 0.25, 2) * (rng.random() < 0.5)
    center_row = EYE_ROW + EYE_DISTANCE / 3
    squared_radii = ((_COLUMNS - _MIDLINE) ** 2 + (_ROWS - center_row) ** 2) / EYE_DISTANCE**2
    barrel = 1 + rng.uniform(0, 0.2) * (rng.random() < 0.3) * (squared_radii - 0.4)  # The eyes stay in position.
    x = _MIDLINE + (_COLUMNS - _MIDLINE) * barrel * stretch + yaw * build_depth_map()
    y = center_row + (_ROWS - center_row) * barrel / stretch + pitch * build_depth_map()
    condition.steps.append(lambda image, _: _remap_image(image, x, y))


def _add_blur(condition: SyntheticCondition, rng: Generator) -> None:
    condition.blur_sigma = rng.uniform(0.01, 0.11)
    sigma = condition.blur_sigma * EYE_DISTANCE
    if rng.random() < 0.7:
        condition.steps.append(lambda image, _: np.asarray(cv2.GaussianBlur(image, (0, 0), sigma)))
        return
    kernel, angle = np.zeros((25, 25), np.float32), rng.uniform(0, np.pi)  # Motion blur.
    half_length = np.rint(2 * sigma * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.line(kernel, (12 - half_length).tolist(), (12 + half_length).tolist(), 1)
    condition.steps.append(lambda image, _: np.asarray(cv2.filter2D(image, -1, kernel / kernel.sum())))


def _add_sharpening(condition: SyntheticCondition, rng: Generator) -> None:
    """News photos are softer than a camera at close range, so the sharper half of the range has to be simulated."""
    amount, sigma = rng.uniform(0.5, 3), rng.uniform(0.6, 1.5)
    if not condition.blur_sigma:
        condition.steps.append(lambda image, _: image + amount * (image - cv2.GaussianBlur(image, (0, 0), sigma)))


def _add_sensor(condition: SyntheticCondition, rng: Generator) -> None:
    """Sample at a lower resolution, add noise, compress, and enlarge again."""
    condition.pixel_size = float(
        np.exp(rng.uniform(np.log(1 / EYE_DISTANCE), np.log(1 / 7))) if rng.random() < 0.7 else 1 / EYE_DISTANCE
    )
    side = round(SIZE / EYE_DISTANCE / condition.pixel_size)
    noise_std, quality = 10 ** rng.uniform(-0.7, 1.3), int(rng.integers(25, 180))
    interpolation = rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC], p=[0.5, 0.25, 0.25])

    def capture_image(image: FloatArray, face_rng: Generator) -> FloatArray:
        scale, roll = side / SIZE * face_rng.uniform(0.95, 1.05), face_rng.normal(0, 2)
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        small = small + noise_std * face_rng.standard_normal(small.shape, np.float32)
        if quality <= 100:
            small = _compress_image(small, quality).astype(np.float32)
        enlarged = cv2.resize(small, (SIZE, SIZE), interpolation=int(interpolation))
        matrix = cv2.getRotationMatrix2D((_MIDLINE, EYE_ROW), roll, 1)
        matrix[:, 2] = matrix[:, 2] + face_rng.normal(0, _ALIGNMENT_STD * EYE_DISTANCE, 2)
        return np.asarray(cv2.warpAffine(enlarged, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE))

    condition.steps.append(capture_image)


def _add_truncation(condition: SyntheticCondition, rng: Generator) -> None:
    """A tightly cropped image, or a face at the edge of the frame. The aligner replicates the border."""
    extents = rng.uniform((0.8, 0.8, 0.45, 1.35), (1.2, 1.2, 1, 1.9))
    if rng.random() < 0.3:
        extents[:], extents[rng.integers(2)] = 3, rng.uniform(0.3, 0.9)

    def truncate_image(image: FloatArray, face_rng: Generator) -> FloatArray:
        left, right, above, below = (extents + face_rng.normal(0, 0.04, 4)) * EYE_DISTANCE
        x, y = _COLUMNS.clip(_MIDLINE - left, _MIDLINE + right), _ROWS.clip(EYE_ROW - above, EYE_ROW + below)
        return _remap_image(image, x, y)

    condition.steps.append(truncate_image)


def _to_pixels(points: NDArray[np.floating]) -> NDArray[np.int32]:
    """Convert (points, 2) offsets in eye distances, from between the eyes, to crop coordinates."""
    return np.rint(points * EYE_DISTANCE + [_MIDLINE, EYE_ROW]).astype(np.int32)


def _blend_images(background: FloatArray, foreground: FloatArray, alpha: ByteArray) -> FloatArray:
    return (background + (foreground - background) * (alpha / 255)).astype(np.float32)


def _remap_image(image: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    maps = x.astype(np.float32), y.astype(np.float32)
    return np.asarray(cv2.remap(image.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _round_image(image: FloatArray) -> ByteArray:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def _compress_image(image: FloatArray, quality: int) -> ByteArray:
    jpeg = cv2.imencode(".jpg", _round_image(image), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
