"""Simulated ID cards, and selfies that show one."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tests.support.images import encode_image

CARD_SIZE = (1000, 630)
_CARD_COLOR = (205, 220, 232)


def create_card(portrait, scale, seed=0, ghost_scale=0.6, turn_count=0):
    """Return a JPEG of a card with `portrait` enlarged by `scale`, a faint copy of it, text, blur and glare."""
    random = np.random.default_rng(seed)
    card = Image.new("RGB", CARD_SIZE, _CARD_COLOR)
    draw = ImageDraw.Draw(card)
    for row, text in enumerate(("IDENTITY CARD", "Surname  SPECIMEN", "Born  01.02.1990", f"No.  {seed:09d}")):
        draw.text((430, 40 + 60 * row), text, (30, 30, 60), font_size=36)
    main, ghost = (
        portrait.convert("RGB").resize([round(side * factor) for side in portrait.size], Image.Resampling.LANCZOS)
        for factor in (scale, scale * ghost_scale)
    )
    card.paste(main, (60, 150))
    card.paste(Image.blend(ghost, Image.new("RGB", ghost.size, _CARD_COLOR), 0.6), (700, 320))
    rows, columns = np.ogrid[: CARD_SIZE[1], : CARD_SIZE[0]]
    x, y = random.uniform(0, 1, 2) * main.size + (60, 150)  # The glare is centered on the portrait.
    glare = 0.5 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * 90**2))[..., None]
    pixels = np.asarray(card.filter(ImageFilter.GaussianBlur(1))) * (1 - glare) + 255 * glare
    return encode_image(Image.fromarray(np.rot90(pixels.astype(np.uint8), turn_count)), quality=70)


def hold_card(selfie, card, scale):
    """Return a JPEG of `selfie` with the JPEG `card` beside it, enlarged by `scale` and slightly rotated."""
    held = Image.open(io.BytesIO(card))
    held = held.resize([round(side * scale) for side in held.size], Image.Resampling.LANCZOS)
    held = held.rotate(7, Image.Resampling.BICUBIC, expand=True, fillcolor=(150, 110, 70))
    frame = Image.new("RGB", (selfie.width + held.width, max(selfie.height, held.height)), (150, 110, 70))
    frame.paste(selfie, (0, 0))
    frame.paste(held, (selfie.width, 0))
    return encode_image(frame, quality=80)
