from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data

from mien.errors import InvalidRequest, ModelUnavailable, MultipleFaces, NoFace, PoorQuality
from mien.imaging.image import LazyImage
from mien.vision import BoundingBox, FaceExtractor
from tests.support.vision import ASTRONAUT_EYES, correlate_crops, create_lazy_image, encode_pixels

TIGHT_CROP_BOX = (183, 84, 267, 176)


@pytest.fixture(scope="module")
def head(astronaut):
    return astronaut.crop((125, 10, 325, 210))


@pytest.fixture(scope="module")
def reference_face(extractors, astronaut):
    return extractors["haar"].extract_enrollment_face(create_lazy_image(astronaut))


def compose_image(size, *placements):
    """Return a gray image with each (image, x, y) pasted in."""
    canvas = Image.new("RGB", size, "gray")
    for image, *corner in placements:
        canvas.paste(image, corner)
    return create_lazy_image(canvas)


def test_auto_detector_prefers_yunet_and_falls_back_to_haar(yunet_directory, tmp_path):
    (tmp_path / "face_detection_yunet_2023mar.onnx").write_bytes(b"damaged")
    assert FaceExtractor("auto", yunet_directory).detector == "yunet"
    assert FaceExtractor("auto", tmp_path).detector == "haar"
    with pytest.raises(ModelUnavailable, match="face_detection_yunet"):
        FaceExtractor("yunet", tmp_path)


def test_extract_faces_matches_crop_at_annotated_eyes(extractor, astronaut):
    [face] = extractor.extract_faces(create_lazy_image(astronaut, color=True), max_faces=5)
    annotated = extractor.extract_face_at_eyes(create_lazy_image(astronaut), *ASTRONAUT_EYES)
    assert (face.crop.pixels.shape, annotated.crop.pixels.shape) == ((192, 192, 3), (192, 192))
    assert face.rejection_reason is None
    assert face.box.compute_iou(annotated.box) > 0.85
    assert face.crop.roll == pytest.approx(annotated.crop.roll, abs=2)
    assert correlate_crops(face, annotated) > 0.8


@pytest.mark.parametrize("right", [ASTRONAUT_EYES[0], (600, 100), (float("nan"), 100)])
def test_extract_face_at_eyes_raises_for_invalid_coordinates(extractors, astronaut, right):
    with pytest.raises(InvalidRequest, match="at least 4 pixels, inside the 512x512 image"):
        extractors["haar"].extract_face_at_eyes(create_lazy_image(astronaut), ASTRONAUT_EYES[0], right)


def test_enrollment_crops_agree_between_detectors(extractors, orl):
    correlations = [
        correlate_crops(
            *(extractor.extract_enrollment_face(LazyImage(paths[0].read_bytes())) for extractor in extractors.values())
        )
        for paths in orl.values()
    ]
    assert np.median(correlations) > 0.995
    assert min(correlations) > 0.9


@pytest.mark.parametrize("side", [112, 300, 1200])
@pytest.mark.parametrize("cropped", [False, True])
def test_enrollment_aligns_face_that_fills_image(extractor, astronaut, reference_face, side, cropped):
    tight_crop = astronaut.crop(TIGHT_CROP_BOX).resize((side, side * 92 // 84))
    face = extractor.extract_enrollment_face(create_lazy_image(tight_crop), cropped=cropped)
    assert correlate_crops(face, reference_face) > 0.9
    assert face.box.compute_iou(BoundingBox(0, 0, *tight_crop.size)) > 0.8


def test_enrollment_aligns_loose_crop_when_cropped(extractor, astronaut, reference_face):
    face = extractor.extract_enrollment_face(create_lazy_image(astronaut.crop((165, 45, 285, 185))), cropped=True)
    assert correlate_crops(face, reference_face) > 0.95


def test_alignment_is_stable_when_half_of_face_is_shadowed(extractor, astronaut):
    tight_crop = np.asarray(astronaut.crop(TIGHT_CROP_BOX).convert("L"))
    shaded = (tight_crop * np.interp(np.arange(84), [36, 46], [1, 0.04])).astype(np.uint8)
    lit, dark = (
        extractor.extract_enrollment_face(create_lazy_image(pixels), cropped=True) for pixels in (tight_crop, shaded)
    )
    assert dark.box.compute_iou(lit.box) > 0.9
    assert dark.crop.roll == pytest.approx(lit.crop.roll, abs=3)


@pytest.mark.parametrize("degrees", [-33, -15, 15, 27])
def test_extract_faces_corrects_roll(extractor, head, reference_face, degrees):
    [face] = extractor.extract_faces(
        compose_image((640, 480), (head.rotate(-degrees, Image.Resampling.BICUBIC), 60, 200))
    )
    assert face.crop.roll == pytest.approx(reference_face.crop.roll + degrees, abs=2)
    assert correlate_crops(face, reference_face) > 0.95


def test_enrollment_detects_backlit_face(extractor, head, reference_face):
    face = extractor.extract_enrollment_face(compose_image((640, 480), (head.point(lambda level: level // 8), 400, 50)))
    assert correlate_crops(face, reference_face) > 0.9


def test_extract_faces_decodes_full_resolution_for_small_face(extractor, head, reference_face):
    image = compose_image((4000, 3000), (head, 3125, 2010))
    [face] = extractor.extract_faces(image)
    assert (
        face.box.compute_iou(reference_face.box._replace(x=reference_face.box.x + 3000, y=reference_face.box.y + 2000))
        > 0.9
    )
    assert (face.rejection_reason, image.gray_pyramid.reduction) == (None, 1)


def test_enrollment_decodes_once_for_large_face(extractor, head, reference_face):
    image = create_lazy_image(head.resize((2600, 2600)))
    assert correlate_crops(extractor.extract_enrollment_face(image), reference_face) > 0.95
    assert image.gray_pyramid.reduction == 8


def test_extract_faces_returns_largest_first_for_group(extractor, orl):
    placements = [(Image.open(orl[f"s{n + 1}"][0]), 20 + n % 5 * 150, 20 + n // 5 * 150) for n in range(20)]
    faces = extractor.extract_faces(compose_image((760, 620), *placements), max_faces=30)
    boxes = [face.box for face in faces if not face.rejection_reason]
    assert sorted((box.x + 20) // 150 + (box.y + 20) // 150 * 5 for box in boxes) == list(range(20))
    areas = [face.box.width * face.box.height for face in faces]
    assert areas == sorted(areas, reverse=True)
    assert len(extractor.extract_faces(compose_image((760, 620), *placements), max_faces=3)) == 3


def test_enrollment_lists_boxes_and_selects_by_box_for_multiple_faces(extractor, head):
    image = compose_image((640, 480), (head, 20, 100), (head.resize((160, 160)), 400, 100))
    with pytest.raises(MultipleFaces) as raised:
        extractor.extract_enrollment_face(image)
    boxes = [BoundingBox(**box) for box in raised.value.extra["boxes"]]
    assert [box.x > 400 for box in boxes] == [False, True]
    assert all(extractor.extract_enrollment_face(image, box).box.compute_iou(box) > 0.9 for box in boxes)
    with pytest.raises(NoFace, match="box"):
        extractor.extract_enrollment_face(image, BoundingBox(250, 380, 80, 80))


def test_enrollment_ignores_background_face_unless_selected_by_box(extractor, head):
    image = compose_image((640, 480), (head.resize((400, 400)), 0, 40), (head.resize((120, 120)), 480, 100))
    assert extractor.extract_enrollment_face(image).box.x < 200
    assert extractor.extract_faces(image)[0].box.x < 200
    assert extractor.extract_enrollment_face(image, BoundingBox(480, 100, 120, 120)).box.x > 480


@pytest.mark.parametrize(
    ("rejection_reason", "degrade"),
    [
        ("too_small", lambda image: image.resize((44, 44), Image.Resampling.LANCZOS)),
        ("blurred", lambda image: image.filter(ImageFilter.GaussianBlur(5))),
        ("too_dark", lambda image: image.point(lambda level: level // 16)),
    ],
)
def test_extractor_flags_probe_and_rejects_enrollment_for_poor_quality(extractor, head, rejection_reason, degrade):
    assert [face.rejection_reason for face in extractor.extract_faces(create_lazy_image(degrade(head)))] == [
        rejection_reason
    ]
    with pytest.raises(PoorQuality) as raised:
        extractor.extract_enrollment_face(create_lazy_image(degrade(head)))
    assert raised.value.extra == {"reason": rejection_reason}


@pytest.mark.parametrize("name", ["coffee", "coins", "brick", "page", "rocket", "chelsea", "noise", "blank"])
def test_extractor_accepts_no_face_in_non_face_image(extractor, name):
    noise = np.random.default_rng(0).integers(0, 256, (200, 180), np.uint8)
    pixels = {"noise": noise, "blank": np.full_like(noise, 128)}.get(name)
    image = create_lazy_image(getattr(data, name)() if pixels is None else pixels)
    assert [face.box for face in extractor.extract_faces(image, max_faces=10) if not face.rejection_reason] == []
    assert [face.rejection_reason for face in extractor.extract_faces(image, cropped=True)] == ["not_a_face"]
    with pytest.raises((NoFace, PoorQuality)):
        extractor.extract_enrollment_face(image)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 60_000), (60_000, 1), (40, 40_000), (19, 21)])
@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
def test_extract_faces_accepts_no_face_for_extreme_shapes(extractor, shape, file_format):
    image = LazyImage(encode_pixels(np.random.default_rng(0).integers(0, 256, shape, np.uint8), file_format))
    assert extractor.extract_faces(image) == []
    [face] = extractor.extract_faces(image, cropped=True)
    assert face.rejection_reason
    assert face.box.compute_iou(BoundingBox(0, 0, shape[1], shape[0])) > 0


def test_extractor_returns_same_crops_across_threads(extractor, head):
    files = [encode_pixels(head.resize((side, side + 9)), "JPEG") for side in range(100, 400, 30)]

    def extract_crop_bytes(file):
        return extractor.extract_enrollment_face(LazyImage(file)).crop.pixels.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(extract_crop_bytes, files)) == list(map(extract_crop_bytes, files))
