"""Face extraction: detection, alignment and quality assessment of the faces in an image."""

from mien.vision.extractor import FaceExtractor
from mien.vision.face import AlignedFace, BoundingBox, Extraction

__all__ = ["AlignedFace", "BoundingBox", "Extraction", "FaceExtractor"]
