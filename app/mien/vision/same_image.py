"""Whether two faces are copies of one photograph, however each was cropped, mirrored, compressed or recaptured."""

import cv2
import numpy as np

from mien.arrays import FloatArray
from mien.imaging.crop import Crop, CropGeometry
from mien.vision.face import AlignedFace

# Eye distances, and the lowest correlation of two copies at each: compression costs a small copy more of its detail.
# The reference's limit rises sooner, because a card's portrait is always small. Chosen on London's first 51 people.
_PROBE_LIMITS = (22, 32, 40, 64), (0.88, 0.94, 0.94, 0.975)
_REFERENCE_LIMITS = (22, 32), (0.88, 0.975)
_GEOMETRY = CropGeometry(96, 96, eye_distance=24.0, eye_row=42.0)
_FACE_REGION = np.s_[26:80, 28:68]  # From the forehead to the chin.
_BAND_COUNT = 3  # The eyes, the nose and the mouth. A change of expression shows in at least one.
# A frequency range that survives a small print. Finer detail does not, and coarser shading is changed by glare.
_FINE_SIGMA, _COARSE_SIGMA, _CONTRAST_SIGMA = 1.0, 2.5, 6.0
_NOISE_CONTRAST = 0.2  # As a fraction of the face's contrast.
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)


def is_same_image(reference: AlignedFace, probe: AlignedFace) -> bool:
    min_correlation = min(
        float(np.interp(reference.transform.eye_distance, *_REFERENCE_LIMITS)),
        float(np.interp(probe.transform.eye_distance, *_PROBE_LIMITS)),
    )
    return correlate_faces(reference.crop, probe.crop) >= min_correlation


def correlate_faces(first: Crop, second: Crop) -> float:
    """Return the lowest band correlation after ECC registration (Evangelidis and Psarakis 2008), mirrored or not."""
    template, detail = _extract_detail(first)[_FACE_REGION].copy(), _extract_detail(second)
    return max(_register_template(template, each) for each in (detail, detail[:, ::-1].copy()))


def measure_contrast(crop: Crop) -> float:
    """Return the standard deviation of the face's gray levels, which is low for a card's faint second portrait."""
    return float(crop.extract_gray(_GEOMETRY)[_FACE_REGION].std())


def _extract_detail(crop: Crop) -> FloatArray:
    size = (_GEOMETRY.width, _GEOMETRY.height)
    pixels = cv2.resize(crop.gray_pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(pixels, (0, 0), _FINE_SIGMA) - cv2.GaussianBlur(pixels, (0, 0), _COARSE_SIGMA)
    contrast = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), _CONTRAST_SIGMA))
    return np.asarray(detail / (contrast + _NOISE_CONTRAST * detail[_FACE_REGION].std() + 1e-3), np.float32)


def _register_template(template: FloatArray, detail: FloatArray) -> float:
    rows, columns = _FACE_REGION
    homography: cv2.typing.MatLike = np.array([[1, 0, columns.start], [0, 1, rows.start], [0, 0, 1]], np.float32)
    mask = np.ones(detail.shape, np.uint8)
    try:
        homography = cv2.findTransformECC(template, detail, homography, cv2.MOTION_HOMOGRAPHY, _ECC_CRITERIA, mask, 1)[
            1
        ]
    except cv2.error:  # It diverged, so the faces are unlike.
        return 0.0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    registered = cv2.warpPerspective(detail, homography, template.shape[::-1], flags=flags)
    bands = zip(np.split(template, _BAND_COUNT), np.split(registered, _BAND_COUNT), strict=True)
    return min(cv2.matchTemplate(*band, cv2.TM_CCOEFF_NORMED).item() for band in bands)
