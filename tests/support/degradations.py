"""Degrades a PIL image, given its face's (x, y, width, height) box."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def map_points(box, *points):
    """Convert (x, y) fractions of `box` to pixels."""
    return [(box.x + x * box.width, box.y + y * box.height) for x, y in points]


def draw_mask(image, box):
    """Cover the nose and the mouth of the face in `box`."""
    outline = [(0.05, 0.55), (0.5, 0.46), (0.95, 0.55), (0.85, 0.95), (0.5, 1.1), (0.15, 0.95)]
    masked = image.convert("RGB")
    ImageDraw.Draw(masked).polygon(map_points(box, *outline), "lightblue")
    return masked


def draw_eyewear(image, box, fill=None):
    x, y, width, height = box
    draw = ImageDraw.Draw(image := image.copy())
    for left in (0.11, 0.53):
        corners = (x + left * width, y + 0.22 * height, x + (left + 0.36) * width, y + 0.46 * height)
        draw.rounded_rectangle(corners, width / 12, fill, "black", width // 30)
    return image


def draw_sunglasses(image, box):
    return draw_eyewear(image, box, fill="black")


def draw_hard_hat(image, box):
    """Draw a helmet, the shadow of its brim over the eyes, and a chin strap."""
    gains = np.interp(np.arange(image.height), box.y + np.array([0.37, 0.48]) * box.height, (0.5, 1))
    shadowed = Image.fromarray((np.asarray(image.convert("L")) * gains[:, None]).astype(np.uint8))
    draw = ImageDraw.Draw(shadowed)
    draw.line(map_points(box, (0.04, 0.19), (0.12, 0.8), (0.38, 1.08), (0.62, 1.08), (0.88, 0.8), (0.96, 0.19)), 30, 4)
    draw.polygon(map_points(box, (-0.12, 0.19), (1.12, 0.19), (1, -0.25), (0.5, -0.45), (0, -0.25)), 190)
    return shadowed


def draw_security_print(image, box):
    """Draw concentric rings over the whole image, as an ID card has over its portrait."""
    rows, columns = np.indices((image.height, image.width))
    radii = np.hypot(columns - box.x - box.width, rows - box.y - box.height) / box.width
    alpha = Image.fromarray(np.clip(150 * np.cos(2 * np.pi * 11 * radii) - 60, 0, 255).astype(np.uint8))
    return Image.composite(Image.new("L", image.size, 250), image.convert("L"), alpha)


def draw_beard(image, box):
    """Draw a full beard of dark strands, around the lips."""
    strands = Image.fromarray(np.random.default_rng(0).integers(0, 110, (8, 40), np.uint8)).resize(image.size)
    cheeks = [(0.06, 0.55), (0.25, 0.72), (0.5, 0.66), (0.75, 0.72), (0.94, 0.55)]
    draw = ImageDraw.Draw(alpha := Image.new("L", image.size))
    draw.polygon(map_points(box, *cheeks, (0.87, 0.96), (0.66, 1.2), (0.34, 1.2), (0.13, 0.96)), 255)
    draw.ellipse(map_points(box, (0.33, 0.75), (0.67, 0.87)), 0)
    return Image.composite(strands, image.convert("L"), alpha.filter(ImageFilter.GaussianBlur(box.width / 60)))


def crop_forehead(image, box):
    return image.crop(np.rint(map_points(box, (-0.1, -0.2), (1.1, 0.27))).astype(int).ravel().tolist())


def paste_forehead(forehead, image, box):
    """Cover the face down to its eyebrows with the result of `crop_forehead`, as a wig would."""
    pasted = image.copy()
    pasted.paste(forehead.resize(crop_forehead(image, box).size), [round(v) for v in map_points(box, (-0.1, -0.2))[0]])
    return pasted


def enlarge_pixels(image, box):
    return image.reduce(round(box[2] / 18)).resize(image.size, Image.Resampling.NEAREST)


def add_blur_and_noise(image, box):
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(box[2] / 30)))
    return Image.fromarray(
        (pixels + np.random.default_rng(0).normal(0, 12, pixels.shape)).clip(0, 255).astype(np.uint8)
    )


def apply_fisheye_lens(image, box):
    """Magnify the middle of the face, as a wide-angle lens does at close range."""
    rows, columns = np.indices((image.height, image.width))
    offsets = columns + 1j * rows - (center := complex(box.x + box.width / 2, box.y + 0.55 * box.height))
    source = center + offsets * np.minimum(0.72 + 0.55 * np.abs(offsets / box.width) ** 2, 1.2)
    coordinates = np.dstack([source.real, source.imag]).astype(np.float32)
    return Image.fromarray(cv2.remap(np.asarray(image), coordinates, None, cv2.INTER_LINEAR))
