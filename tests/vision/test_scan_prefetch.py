import os
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pytest
from PIL import Image

from mien.imaging.image import LazyImage
from mien.vision.alignment import Aligner
from mien.vision.detectors import create_detector
from mien.vision.multiscale_scan import MultiScaleScan
from mien.vision.scan_levels import LevelScanner
from mien.vision.scan_prefetch import ScanPrefetcher
from tests.support.images import encode_image
from tests.support.servers import wait_until

pytestmark = pytest.mark.skipif(os.process_cpu_count() < 2, reason="Prefetching needs a second core.")


@pytest.fixture(scope="module", params=["yunet", "haar"])
def detector(request, yunet_directory):
    return create_detector(request.param, yunet_directory)


def encode_frame(astronaut, head_side, turn_degrees=0, image_format="JPEG"):
    frame = Image.new("RGB", (640, 480), "gray")
    frame.paste(astronaut.crop((125, 10, 325, 210)).resize((head_side, head_side)), (60, 40))
    return encode_image(frame.rotate(turn_degrees, expand=True), image_format)


def scan_to_first_face(scanner):
    scanner.image.load()
    scan = MultiScaleScan(scanner, Aligner.load())
    next((None for _ in scan.scan_levels() if scan.confident_count), None)
    return scan.detections


def prefetch_and_scan(prefetcher, data):
    """Return the number of passes that finished before the scan began, and the detections."""
    with prefetcher.open_scanner(LazyImage(data)) as scanner:
        return len(wait(scanner.futures.values()).done), scan_to_first_face(scanner)


@pytest.mark.parametrize(("head_side", "turn_degrees"), [(1, 0), (70, 0), (400, 0), (250, 90)])
def test_prefetched_scan_equals_plain_scan(detector, astronaut, head_side, turn_degrees):
    data, prefetcher = encode_frame(astronaut, head_side, turn_degrees), ScanPrefetcher(detector)
    prefetch_and_scan(prefetcher, encode_frame(astronaut, 1))
    wait_until(lambda: not prefetcher._executor_lock.locked())
    pass_count, detections = prefetch_and_scan(prefetcher, data)
    assert pass_count >= 4
    assert detections == scan_to_first_face(LevelScanner(LazyImage(data), detector))
    assert bool(detections) == (head_side > 1)


def test_nothing_is_prefetched_after_a_large_face_or_beside_another_scan(detector, astronaut):
    prefetcher, empty_frame = ScanPrefetcher(detector), encode_frame(astronaut, 1)
    prefetch_and_scan(prefetcher, encode_frame(astronaut, 400))
    wait_until(lambda: not prefetcher._executor_lock.locked())
    assert prefetch_and_scan(prefetcher, empty_frame)[0] == 0
    wait_until(lambda: not prefetcher._executor_lock.locked())
    with prefetcher.open_scanner(LazyImage(encode_frame(astronaut, 1, image_format="PNG"))) as scanner:
        assert not scanner.futures
        with ThreadPoolExecutor(1) as executor:
            assert executor.submit(prefetch_and_scan, prefetcher, empty_frame).result()[0] == 0


def test_prefetcher_keeps_no_pixels_after_a_scan(detector, astronaut):
    prefetcher, image = ScanPrefetcher(detector), LazyImage(encode_frame(astronaut, 70))
    with prefetcher.open_scanner(image) as scanner:
        scan_to_first_face(scanner)
        assert scanner.futures
    pixels = weakref.ref(image.pyramid.pixels)
    del image, scanner
    wait_until(lambda: pixels() is None, 10)


@pytest.mark.parametrize(("head_side", "turn_degrees"), [(1, 0), (70, 0), (120, 90), (250, 180)])
def test_verifying_turned_proposals_during_a_wait_changes_no_detection(detector, astronaut, head_side, turn_degrees):
    class WaitingScanner(LevelScanner):
        def is_scanning(self, level):
            return level.step == self.min_step

    data = encode_frame(astronaut, head_side, turn_degrees)
    expected = scan_to_first_face(LevelScanner(LazyImage(data), detector))
    assert scan_to_first_face(WaitingScanner(LazyImage(data), detector)) == expected


def test_scan_runs_later_turned_passes_while_it_waits_for_one(detector, astronaut):
    image = LazyImage(encode_frame(astronaut, 250, 180))
    image.load()
    plain_scanner = LevelScanner(image, detector)
    awaited_level, *later_levels = plain_scanner.list_turned_levels()
    with ScanPrefetcher(detector).open_scanner(image) as scanner:
        scanner.futures = {level: Future() for level in (awaited_level, *later_levels)}
        scanner.futures[awaited_level].set_running_or_notify_cancel()
        scanner.futures[later_levels[0]].add_done_callback(lambda _: scanner.futures[awaited_level].set_result([]))
        assert scanner.propose_faces(awaited_level) == []
        assert all(scanner.futures[level].cancelled() for level in later_levels)
        expected = list(map(plain_scanner.propose_faces, later_levels))
        assert any(expected)
        assert list(map(scanner.propose_faces, later_levels)) == expected
