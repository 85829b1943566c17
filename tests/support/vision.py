import numpy as np
from PIL import Image

from mien.imaging.image import LazyImage
from tests.support.images import encode_image

# The astronaut's eye centers, model-labeled.
ASTRONAUT_EYES = (203.0, 100.7), (246.5, 103.0)


def encode_pixels(image, file_format="PNG", **options):
    return encode_image(
        Image.fromarray(image) if isinstance(image, np.ndarray) else image.copy(), file_format, **options
    )


def create_lazy_image(image, **options):
    return LazyImage(encode_pixels(image, "JPEG", quality=95), **options)


def correlate_crops(face, other_face):
    """Return the correlation of two faces' crops, from eyebrows to mouth."""
    crops = (Image.fromarray(aligned_face.crop.pixels).convert("L") for aligned_face in (face, other_face))
    regions = (np.asarray(crop)[68:144, 62:130] for crop in crops)
    return np.corrcoef(*(region.ravel() for region in regions))[0, 1]
