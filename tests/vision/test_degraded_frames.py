"""Frames as cameras send them: turned, anamorphic, very wide, or with a face that is masked or cut by the border."""

import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from mien.errors import MultipleFaces
from mien.imaging.image import LazyImage
from mien.vision import BoundingBox
from tests.support.degradations import draw_mask
from tests.support.vision import correlate_crops, create_lazy_image

FRAME_SIZE = (640, 480)
HEAD_SIDE = 200


@pytest.fixture(scope="module")
def head(astronaut):
    return astronaut.crop((125, 10, 125 + HEAD_SIDE, 10 + HEAD_SIDE))


@pytest.fixture(scope="module")
def frame(head):
    return compose_frame(FRAME_SIZE, (head, 60, 200))


@pytest.fixture(scope="module")
def reference_face(extractors, frame):
    return extractors["yunet"].extract_enrollment_face(create_lazy_image(frame))


def compose_frame(size, *placements):
    """Return a gray image with each (image, x, y) pasted in."""
    canvas = Image.new("RGB", size, "gray")
    for image, *corner in placements:
        canvas.paste(image, corner)
    return canvas


def extract_probe_and_enrollment(extractor, image):
    [probe] = extractor.extract_faces(create_lazy_image(image, color=True))
    assert probe.rejection_reason is None
    return probe, extractor.extract_enrollment_face(create_lazy_image(image))


def rotate_box(box, degrees):
    mask = Image.new("L", FRAME_SIZE)
    mask.paste(255, (box.x, box.y, box.x + box.width, box.y + box.height))
    left, top, right, bottom = mask.rotate(degrees, expand=True).getbbox()
    return BoundingBox(left, top, right - left, bottom - top)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_turned_frame_gives_upright_crop_and_box_as_sent(extractor, frame, reference_face, degrees):
    for face in extract_probe_and_enrollment(extractor, frame.rotate(degrees, expand=True)):
        assert correlate_crops(face, reference_face) > 0.97
        assert face.box.compute_iou(rotate_box(reference_face.box, degrees)) > 0.9
        assert face.crop.roll == pytest.approx(reference_face.crop.roll, abs=2)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_turned_close_portraits_are_aligned_as_upright_ones(extractor, orl, degrees):
    for paths in list(orl.values())[:10]:
        portrait = Image.open(paths[0])
        [upright], [turned] = (
            extractor.extract_faces(create_lazy_image(image))
            for image in (portrait, portrait.rotate(degrees, expand=True))
        )
        assert correlate_crops(upright, turned) > 0.9


def test_turned_frame_gives_every_face(extractor, head):
    pair = compose_frame(FRAME_SIZE, (head.resize((300, 300)), 0, 100), (head, 400, 100)).rotate(90, expand=True)
    assert len(extractor.extract_faces(create_lazy_image(pair), max_faces=5)) == 2
    with pytest.raises(MultipleFaces):
        extractor.extract_enrollment_face(create_lazy_image(pair))


@pytest.mark.parametrize("x", [5120, 7000])  # The first straddles the end of YuNet's first tile.
def test_wide_frame_keeps_small_face(extractor, head, x):
    [face] = extractor.extract_faces(create_lazy_image(compose_frame((7680, 2160), (head.resize((110, 110)), x, 900))))
    assert face.rejection_reason is None
    assert x < face.box.x < x + 55


def test_face_cut_by_border_is_found_and_completed(extractors, frame, reference_face):
    box = reference_face.box
    truncated = frame.crop((0, 0, box.x + round(box.width * 0.7), frame.height))
    for face in extract_probe_and_enrollment(extractors["yunet"], truncated):
        assert face.box.x + face.box.width == truncated.width
        # Replicating the border would make each row constant on the missing side.
        assert face.crop.gray_pixels[70:140, 125:150].std(axis=1).mean() > 5
        assert correlate_crops(face, reference_face) > 0.5


def test_whole_face_ranks_before_larger_face_cut_by_border(extractors, head):
    image = compose_frame((400, 240), (head, 0, 20), (head.resize((220, 220)), 270, 10))
    extraction = extractors["yunet"].extract_and_count_faces(create_lazy_image(image))
    assert (extraction.faces[0].box.x < HEAD_SIDE, extraction.face_count) == (True, 2)


def test_portrait_cropped_to_box_gives_same_crop_as_with_margin(extractor, frame, reference_face):
    x, y, width, height = reference_face.box
    for face in extract_probe_and_enrollment(extractor, frame.crop((x, y, x + width, y + height))):
        assert correlate_crops(face, reference_face) > 0.97


def test_masked_faces_are_found(extractors, orl):
    extractor, found_count = extractors["yunet"], 0
    for paths in list(orl.values())[:20]:
        image = compose_frame((240, 240), (Image.open(paths[0]), 70, 60))
        [unmasked] = extractor.extract_faces(create_lazy_image(image))
        faces = extractor.extract_faces(create_lazy_image(draw_mask(image, unmasked.box)))
        found_count += any(
            face.rejection_reason != "not_a_face" and face.box.compute_iou(unmasked.box) > 0.6 for face in faces
        )
    assert found_count >= 12  # The face classifier alone accepts none of the 20.


def test_face_with_dark_lenses_is_found(extractor, frame, reference_face):
    (x, y, side, _), image = reference_face.box, frame.copy()
    for left in (0.12, 0.54):
        bounds = (x + left * side, y + 0.24 * side, x + (left + 0.34) * side, y + 0.46 * side)
        ImageDraw.Draw(image).ellipse(bounds, "black")
    [face] = extractor.extract_faces(create_lazy_image(image))
    assert face.rejection_reason != "not_a_face"
    assert face.box.compute_iou(reference_face.box) > 0.7


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize("width_scale", [3 / 4, 4 / 3])
def test_anamorphic_frame_gives_undistorted_crop(extractor, frame, reference_face, width_scale, degrees):
    distorted = frame.resize((round(frame.width * width_scale), frame.height)).rotate(degrees, expand=True)
    for face in extract_probe_and_enrollment(extractor, distorted):
        assert correlate_crops(face, reference_face) > 0.95
        if not degrees:
            expected_center = (reference_face.box.x + reference_face.box.width / 2) * width_scale
            assert face.box.x + face.box.width / 2 == pytest.approx(expected_center, abs=4)


def test_crops_of_undistorted_portraits_are_not_corrected(extractors, orl):
    """`cropped` skips the correction, and aligns these portraits as detection does."""
    correlations = [
        correlate_crops(
            *(
                extractors["haar"].extract_faces(LazyImage(paths[0].read_bytes()), cropped=cropped)[0]
                for cropped in (False, True)
            )
        )
        for paths in orl.values()
    ]
    assert np.quantile(correlations, 0.05) > 0.95


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="Prefetching needs a second core.")
@pytest.mark.parametrize("max_faces", [1, 2])
def test_prefetching_crops_changes_no_face(extractor, head, frame, max_faces):
    outranked_by_second_face = compose_frame((400, 240), (head, 0, 20), (head.resize((220, 220)), 270, 10))
    anamorphic, turned = frame.resize((480, 480)), frame.rotate(90, expand=True)
    for image in frame, outranked_by_second_face, anamorphic, turned, frame.resize((2560, 1920)):
        crops = []
        expected, actual = (
            extractor.extract_and_count_faces(create_lazy_image(image), max_faces=max_faces, prefetch_encoding=callback)
            for callback in (None, crops.append)
        )
        assert actual.face_count == expected.face_count
        assert image is anamorphic or actual.faces[0].crop in crops
        for face, expected_face in zip(actual.faces, expected.faces, strict=True):
            assert np.array_equal(face.crop.pixels, expected_face.crop.pixels)
            assert replace(face, crop=None) == replace(expected_face, crop=None)
