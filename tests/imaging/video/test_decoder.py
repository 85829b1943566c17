import socket
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from mien.errors import UnreadableVideo, VideoTooLarge
from mien.imaging.video.decoder import decode_video
from tests.support.images import encode_image
from tests.support.videos import encode_video


@pytest.fixture(scope="module")
def picture(astronaut):
    return astronaut.resize((160, 96))


def read_frames(data, **options):
    with decode_video(data, **options) as frames:
        return list(frames)


def assert_shows_picture(frame, picture):
    assert frame.size == picture.size
    for color, mode, tolerance in ((True, "RGB", 7), (False, "L", 5)):
        assert np.abs(frame.decode(color, 1).pixels - np.asarray(picture.convert(mode), float)).mean() < tolerance


@pytest.mark.parametrize(
    ("codec", "container_format", "fields"),
    [
        ("libx264", "mp4", {}),
        ("libx264", "mpegts", {}),
        ("libx264", "h264", {}),
        ("libx265", "mov", {"pix_fmt": "yuv420p10le"}),
        ("libvpx-vp9", "webm", {}),
        ("mpeg4", "avi", {}),
        ("mjpeg", "avi", {}),
        ("mjpeg", "matroska", {"pix_fmt": "yuvj422p"}),
    ],
)
def test_decode_video_returns_each_frame_with_its_time(picture, codec, container_format, fields):
    frames = read_frames(encode_video([picture] * 6, codec, container_format, **fields))
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert_shows_picture(frames[-1], picture)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_decode_video_applies_rotation_metadata(picture, rotation):
    [frame] = read_frames(encode_video([picture.rotate(-rotation, expand=True)], rotation=rotation))
    assert_shows_picture(frame, picture)
    assert frame.decode(False, 5).pixels.shape == (24, 40)


def test_decode_video_makes_pixels_square(picture):
    [frame] = read_frames(encode_video([picture.resize((120, 96))], sample_aspect_ratio=Fraction(4, 3)))
    assert frame.size == picture.size


def test_decode_video_samples_a_variable_frame_rate_by_time(picture):
    frames = read_frames(encode_video([picture] * 6, seconds=[0, 0.02, 0.04, 0.5, 0.52, 3]))
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.5, 3])


@pytest.mark.parametrize(("container_format", "options"), [("mp4", None), ("webm", {"live": "1"})])
def test_decode_video_refuses_a_long_video_before_its_first_frame(picture, container_format, options):
    data = encode_video([picture] * 3, "libvpx-vp9", container_format, seconds=[0, 1, 301], options=options)
    with decode_video(data) as frames, pytest.raises(VideoTooLarge, match="300 s"):
        next(frames)


def test_decode_video_refuses_a_large_frame():
    with pytest.raises(VideoTooLarge, match="4400x2400"):
        read_frames(encode_video([Image.new("L", (4400, 2400))], "mjpeg", "avi"))


def test_decode_video_names_the_cause_of_an_unreadable_file(picture):
    frames = [picture.rotate(10 * index) for index in range(10)]
    for data, message in [
        (b"", "not a video"),
        (encode_image(picture, "PNG"), "not a video"),
        (encode_video(frames)[:5000], "incomplete"),
        (encode_video(frames, options={"movflags": "frag_keyframe+empty_moov"})[:-1000], "incomplete"),
        (encode_video(frames, "ffv1", "matroska"), "codec is not supported"),
    ]:
        with pytest.raises(UnreadableVideo, match=message):
            read_frames(data)


def test_decode_video_opens_nothing_that_a_playlist_names(picture, tmp_path):
    (path := tmp_path / "clip.ts").write_bytes(encode_video([picture] * 3, container_format="mpegts"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (path, f"http://127.0.0.1:{listener.getsockname()[1]}/clip.ts"):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile {target}\n",
            ):
                with pytest.raises(UnreadableVideo, match="not a video"):
                    read_frames(playlist.encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
