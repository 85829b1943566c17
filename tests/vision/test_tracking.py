import io
from dataclasses import replace
from itertools import combinations

from PIL import Image

from mien.imaging.image import LazyImage
from mien.vision.tracking import FaceTracker
from tests.support.degradations import map_points
from tests.support.images import create_group_photo, encode_image


def locate_eyes(box):
    return [round(value) for point in map_points(box, (0.1, 0.15), (0.9, 0.55)) for value in point]


def observe_faces(extractors, frame):
    (tracker := FaceTracker(extractors["yunet"])).update_tracks(LazyImage(encode_image(frame)), 0)
    return tracker.tracks


def test_track_is_not_continuous_between_two_people_of_whom_only_the_eyes_differ(extractors, orl):
    """As under the same balaclava."""
    first, *others = (Image.open(io.BytesIO(create_group_photo(paths[:1]))) for paths in orl.values())
    [covered], tracks = observe_faces(extractors, first), []
    for frame in others:
        eyes = frame.crop(locate_eyes(observe_faces(extractors, frame)[0].box))
        left, top, right, bottom = locate_eyes(covered.box)
        first.paste(eyes.resize((right - left, bottom - top)), (left, top))
        tracks += observe_faces(extractors, first)
    assert len(tracks) >= 20
    for first, second in combinations(tracks, 2):
        (track := replace(first)).continue_with(second)
        assert not track.is_continuous


def test_track_is_continuous_while_a_face_moves(extractors, orl):
    frame = Image.open(io.BytesIO(create_group_photo(orl["s1"][:1])))
    [track] = observe_faces(extractors, frame)
    [moved] = observe_faces(extractors, frame.rotate(2, Image.Resampling.BILINEAR, translate=(5, 2)))
    track.continue_with(moved)
    assert track.is_continuous
