"""Print the tables of docs/photos.md. The directory of datasets must also contain london-eyes.csv."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.resources import files
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from benchmarks.faces import create_parser, print_header, print_row
from mien.engines.mslbp.engine import Mslbp
from mien.evaluation.acquisition import SampleAcquirer
from mien.evaluation.dataset import load_directory_dataset
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, CropGeometry
from mien.imaging.image import LazyImage
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.matching.distance import compute_distances
from mien.vision import AlignedFace, BoundingBox, FaceExtractor
from mien.vision.aspect_ratio import AspectRatioEstimator
from mien.vision.face import BOX_CENTER, BOX_SIDE

type Pixels = NDArray[np.uint8]

DATASET_NAMES = ("orl", "london", "yaleb", "lfw-test")
NON_FACE_FILES = (  # scikit-image's sample images, except those that show a person.
    "brick.png cell.png chelsea.png chessboard_GRAY.png clock_motion.png coffee.png coins.png color.png grass.png "
    "gravel.png horse.png hubble_deep_field.jpg ihc.png logo.png microaneurysms.png moon.png motorcycle_left.png "
    "page.png phantom.png retina.jpg rocket.jpg text.png"
)
MIN_DETECTION_IOU = 0.6
TARGET_FPIR = 0.02
SENSOR_NOISE_STD = 2
MAX_ASPECT_RATIO_IMAGES = 400
GROUP_SIZE, GROUP_COLUMN_COUNT = 20, 5
GROUP_TILE_GEOMETRY = CropGeometry(192, 240, EYE_DISTANCE, EYE_ROW)

rng = np.random.default_rng(0)
model = Mslbp().load_starter_model()


class Portrait(NamedTuple):
    pixels: Pixels
    ground_truth: SimilarityTransform


class Scene(NamedTuple):
    image: LazyImage
    expected_boxes: list[BoundingBox]


def create_lazy_image(pixels: Pixels) -> LazyImage:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return LazyImage(file.getvalue())


def load_grayscale(path: object) -> Pixels:
    return np.asarray(Image.open(str(path)).convert("L"))


def format_percent(outcomes: Iterable[object]) -> str:
    """Return the percentage of `outcomes` that are true."""
    values = [bool(outcome) for outcome in outcomes]
    return f"{100 * np.mean(values):.1f}" if values else "-"


def report_acquisition_failures(faces_directory: Path, extractors: Sequence[FaceExtractor]) -> None:
    print_header("Set", "Detector", "Enrollments rejected", "Probes missed", "Probes flagged")
    for name in DATASET_NAMES:
        dataset = load_directory_dataset(faces_directory / name, enrolled_count=1)
        for extractor in extractors:
            acquirer = SampleAcquirer(extractor, is_cropped=name == "yaleb", uses_color=False)
            gallery = [acquirer.acquire_sample(image, is_enrollment=True) for image in dataset.gallery]
            probes = [acquirer.acquire_sample(image, is_enrollment=False) for image in dataset.probes]
            print_row(
                name,
                extractor.detector,
                f"{sum(sample.failure_code is not None for sample in gallery)} of {len(gallery)}",
                f"{sum(sample.crop is None for sample in probes)} of {len(probes)}",
                sum(sample.failure_code == "poor_quality" for sample in probes),
            )


def load_portraits(faces_directory: Path) -> list[Portrait]:
    with (faces_directory / "london-eyes.csv").open() as file:
        _, *records = csv.reader(file)
    return [
        Portrait(
            load_grayscale(faces_directory / "london" / name),
            SimilarityTransform.from_eyes(*np.array(coordinates, float).view(complex).tolist()),
        )
        for name, *coordinates in records
    ]


def recover_transform(face: AlignedFace) -> SimilarityTransform:
    """The box and the roll determine the transform to half a pixel, unless the border clips the box."""
    x, y, width, height = face.box
    eye_axis = (width + height) / 2 / BOX_SIDE * np.exp(1j * np.radians(face.crop.roll))
    return SimilarityTransform(complex(x + width / 2, y + height / 2) - eye_axis * BOX_CENTER, eye_axis)


def report_eye_errors(portraits: Sequence[Portrait], extractors: Sequence[FaceExtractor]) -> None:
    print_header("Detector", "Median eye error, % of eye distance", "Maximum")
    for extractor in extractors:
        errors = []
        for pixels, ground_truth in portraits:
            [face] = extractor.extract_faces(create_lazy_image(pixels))
            transform = recover_transform(face)
            errors += [
                100 * abs(transform.map_point(eye) - ground_truth.map_point(eye)) / ground_truth.eye_distance
                for eye in (-0.5, 0.5)
            ]
        print_row(extractor.detector, f"{np.median(errors):.1f}", f"{max(errors):.1f}")


def render_scene(portrait: Portrait, width: int, height: int, transform: SimilarityTransform) -> Scene:
    """Warp `portrait` so that its face is at `transform`."""
    step = portrait.ground_truth.eye_axis / transform.eye_axis
    origin = portrait.ground_truth.center - step * transform.center
    pixels = Pyramid(portrait.pixels).warp_region(origin, step, width, height)
    return Scene(create_lazy_image(pixels), [BoundingBox.from_transform(transform, width, height)])


def render_random_scenes(
    portraits: Sequence[Portrait], width: int, height: int, eye_distance: float, roll_degrees: float = 0
) -> list[Scene]:
    """Place each face at a random position. Large scenes use every fourth portrait, to save time."""
    subset = portraits if width < 1000 else portraits[::4]
    centers = (rng.uniform(0.2, 0.75, (len(subset), 2)) * (width, height)).view(complex).ravel()
    eye_axes = eye_distance * np.exp(1j * np.radians(roll_degrees * rng.choice([-1, 1], len(subset))))
    return [
        render_scene(portrait, width, height, SimilarityTransform(center, eye_axis))
        for portrait, center, eye_axis in zip(subset, centers, eye_axes, strict=True)
    ]


def render_tight_crops(portraits: Sequence[Portrait], side: int) -> list[Scene]:
    transform = SimilarityTransform(center=complex(side / 2, side * 0.2), eye_axis=side * 0.46)
    return [render_scene(portrait, side, side, transform) for portrait in portraits]


def render_group_scene(portraits: Sequence[Portrait]) -> Scene:
    geometry = GROUP_TILE_GEOMETRY
    tiles = [Pyramid(pixels).warp_face(ground_truth, geometry) for pixels, ground_truth in portraits]
    pixels = np.vstack([np.hstack(tile_row) for tile_row in batched(tiles, GROUP_COLUMN_COUNT, strict=True)])
    boxes = []
    for index in range(len(tiles)):
        row_index, column_index = divmod(index, GROUP_COLUMN_COUNT)
        center = complex(column_index * geometry.width, row_index * geometry.height) + geometry.between_eyes
        boxes.append(BoundingBox.from_transform(SimilarityTransform(center, EYE_DISTANCE), *pixels.shape[::-1]))
    return Scene(create_lazy_image(pixels), boxes)


def report_detection_rates(portraits: Sequence[Portrait], extractors: Sequence[FaceExtractor]) -> None:
    render = partial(render_random_scenes, portraits)
    groups = [group for group in batched(portraits, GROUP_SIZE, strict=False) if len(group) == GROUP_SIZE]
    cases: dict[str, Callable[[], list[Scene]]] = {
        **{f"Tight crop, {side} px": partial(render_tight_crops, portraits, side) for side in (112, 300, 1200)},
        **{f"Roll {roll} degrees, 160 px in 640x480": partial(render, 640, 480, 67, roll) for roll in (0, 15, 30)},
        "Roll 30 degrees, 80 px in 640x480": partial(render, 640, 480, 33, 30),
        "40 px in 640x480": partial(render, 640, 480, 17),
        **{f"{side} px in 12 MP": partial(render, 4000, 3000, side / BOX_SIDE) for side in (120, 60)},
        "Groups of twenty": lambda: [render_group_scene(group) for group in groups],
    }
    print_header("Detected and unflagged, %", *(extractor.detector for extractor in extractors))
    for name, render_scenes in cases.items():
        scenes = render_scenes()
        print_row(name, *(format_percent(match_detections(extractor, scenes)) for extractor in extractors))


def match_detections(extractor: FaceExtractor, scenes: Sequence[Scene]) -> list[bool]:
    """Return, for each expected box, whether an unflagged detection overlaps it."""
    outcomes = []
    for image, expected_boxes in scenes:
        faces = extractor.extract_faces(image, max_faces=len(expected_boxes))
        boxes = [face.box for face in faces if not face.rejection_reason]
        outcomes += [any(box.compute_iou(expected) > MIN_DETECTION_IOU for box in boxes) for expected in expected_boxes]
    return outcomes


def render_turned_scene(turn_count: int, portrait: Portrait) -> Scene:
    """Render a 90 px face in a 640x480 frame, with `turn_count` clockwise quarter turns."""
    turn, (width, height) = 1j**turn_count, (480, 640) if turn_count % 2 else (640, 480)
    center = complex(width * rng.uniform(0.3, 0.7), height * rng.uniform(0.3, 0.7))
    return render_scene(portrait, width, height, SimilarityTransform(center, 90 / BOX_SIDE * turn))


def render_truncated_scene(visible_fraction: float, portrait: Portrait) -> Scene:
    """Render a 160 px face of which the right border leaves `visible_fraction` of the width."""
    center = complex(640 - 160 * (visible_fraction - 0.5), 200)
    return render_scene(portrait, 640, 480, SimilarityTransform(center, 160 / BOX_SIDE))


def render_wide_scene(portrait: Portrait) -> Scene:
    center = complex(rng.uniform(200, 7400), rng.uniform(200, 1900))
    return render_scene(portrait, 7680, 2160, SimilarityTransform(center, 60 / BOX_SIDE))


def report_camera_frame_rates(portraits: Sequence[Portrait], extractors: Sequence[FaceExtractor]) -> None:
    cases: dict[str, tuple[Callable[[Portrait], Scene], Sequence[Portrait]]] = {
        **{f"Turned by {90 * count} degrees": (partial(render_turned_scene, count), portraits) for count in (1, 2, 3)},
        **{
            f"{share:.0%} of the width visible": (partial(render_truncated_scene, share), portraits)
            for share in (0.7, 0.6)
        },
        "60 px in 7680x2160": (render_wide_scene, portraits[::8]),
    }
    print_header("Detected and unflagged, %", *(extractor.detector for extractor in extractors))
    for name, (render, subset) in cases.items():
        scenes = [render(portrait) for portrait in subset]
        print_row(name, *(format_percent(match_detections(extractor, scenes)) for extractor in extractors))


def report_aspect_ratio_corrections(faces_directory: Path, extractor: FaceExtractor) -> None:
    """Scale the width of each set's first images, and count the faces for which that scale is estimated."""
    estimator = AspectRatioEstimator.load()
    print_header("Scale estimated correctly, %", "Undistorted", "Squeezed to 3/4", "Stretched to 4/3")
    for name in ("london", "lfw-test"):
        gallery = load_directory_dataset(faces_directory / name, enrolled_count=1).gallery[:MAX_ASPECT_RATIO_IMAGES]
        outcomes: dict[float, list[bool]] = {1: [], 3 / 4: [], 4 / 3: []}
        for labeled_image, width_scale in product(gallery, outcomes):
            pixels = cv2.resize(load_grayscale(labeled_image.path), None, fx=width_scale, fy=1)
            image = create_lazy_image(np.asarray(pixels))
            estimates = [
                estimator.estimate_width_scale(image, recover_transform(face))
                for face in extractor.extract_faces(image)
            ]
            outcomes[width_scale].append(bool(estimates) and math.isclose(estimates[0], width_scale))
        print_row(name, *map(format_percent, outcomes.values()))


def report_false_detections(extractors: Sequence[FaceExtractor]) -> None:
    originals = [load_grayscale(files("skimage.data") / name) for name in NON_FACE_FILES.split()]
    images = [np.rot90(pixels, quarter_turns) for pixels in originals for quarter_turns in range(4)]
    tiles = [tile for pixels in images for strip in np.array_split(pixels, 3) for tile in np.array_split(strip, 3, 1)]
    print_header("Detector", "Images", "Flagged detections", "Unflagged")
    cases = [(extractor.detector, images, partial(extractor.extract_faces, max_faces=50)) for extractor in extractors]
    cases.append(("`cropped=true`", tiles, partial(extractors[0].extract_faces, cropped=True)))
    for name, inputs, extract_faces in cases:
        reasons = [face.rejection_reason for pixels in inputs for face in extract_faces(create_lazy_image(pixels))]
        print_row(name, len(inputs), len(reasons) - reasons.count(None), reasons.count(None))


def add_sensor_noise(pixels: ArrayLike) -> Pixels:
    return np.clip(rng.normal(np.asarray(pixels), SENSOR_NOISE_STD), 0, 255).round().astype(np.uint8)


def downscale_face(target_eye_distance: float, pixels: Pixels, eye_distance: float) -> Pixels:
    scale = target_eye_distance / eye_distance
    return np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def apply_gaussian_blur(sigma_fraction: float, pixels: Pixels, eye_distance: float) -> Pixels:
    return add_sensor_noise(cv2.GaussianBlur(pixels, (0, 0), sigma_fraction * eye_distance))


def apply_motion_blur(length_fraction: float, pixels: Pixels, eye_distance: float) -> Pixels:
    return add_sensor_noise(cv2.blur(pixels, (round(length_fraction * eye_distance), 1)))


def reduce_exposure(gain: float, pixels: Pixels, _eye_distance: float) -> Pixels:
    return add_sensor_noise(pixels * gain)


def compute_nearest_distances(
    probes: dict[int, AlignedFace], gallery: dict[int, AlignedFace]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each probe's mated distance and its smallest non-mated distance. The keys are person indices."""
    templates = (model.encode([face.crop for face in faces.values()]) for faces in (probes, gallery))
    distances = compute_distances(model.metric, *templates)
    is_mated = np.equal.outer(list(probes), list(gallery))
    return np.where(is_mated, distances, np.inf).min(axis=1), np.where(is_mated, np.inf, distances).min(axis=1)


def report_quality_errors(faces_directory: Path, extractor: FaceExtractor) -> None:
    """Degrade the London images in steps, and match at the threshold that gives TARGET_FPIR on the originals."""
    degradations: dict[str, Callable[[Pixels, float], Pixels]] = {
        "None": lambda pixels, _: pixels,
        **{f"{size} px between the eyes": partial(downscale_face, size) for size in (18, 14, 11, 8)},
        **{
            f"Gaussian blur, {fraction:.0%} of eye distance": partial(apply_gaussian_blur, fraction)
            for fraction in (0.03, 0.05, 0.07, 0.09)
        },
        **{
            f"Motion blur, {fraction:.0%} of eye distance": partial(apply_motion_blur, fraction)
            for fraction in (0.1, 0.2, 0.3)
        },
        **{f"{gain:.0%} exposure": partial(reduce_exposure, gain) for gain in (0.3, 0.15, 0.08, 0.05)},
    }
    dataset = load_directory_dataset(faces_directory / "london", enrolled_count=1)
    splits = [[load_grayscale(image.path) for image in images] for images in (dataset.gallery, dataset.probes)]
    original_faces = [
        [extractor.extract_enrollment_face(create_lazy_image(pixels)) for pixels in split] for split in splits
    ]
    original_gallery, original_probes = (dict(enumerate(faces)) for faces in original_faces)
    threshold = np.quantile(compute_nearest_distances(original_probes, original_gallery)[1], TARGET_FPIR)
    print_header("Degradation", "Detected", "Flagged", "FNIR", "FPIR")
    for name, degrade in degradations.items():
        gallery, probes = (
            {
                index: face
                for index, (pixels, original) in enumerate(zip(split, faces, strict=True))
                for face in extractor.extract_faces(create_lazy_image(degrade(pixels, original.box.width / BOX_SIDE)))
            }
            for split, faces in zip(splits, original_faces, strict=True)
        )
        print_row(
            name,
            format_percent(index in probes for index in original_probes),
            format_percent(face.rejection_reason for face in probes.values()),
            format_percent(compute_nearest_distances(probes, original_gallery)[0] >= threshold),
            format_percent(compute_nearest_distances(probes, gallery)[1] < threshold),
        )


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    extractors = [FaceExtractor("yunet", arguments.models), FaceExtractor("haar", None)]
    portraits = load_portraits(arguments.faces)
    report_acquisition_failures(arguments.faces, extractors)
    report_eye_errors(portraits, extractors)
    report_detection_rates(portraits, extractors)
    report_camera_frame_rates(portraits, extractors)
    report_aspect_ratio_corrections(arguments.faces, extractors[0])
    report_false_detections(extractors)
    report_quality_errors(arguments.faces, extractors[0])


if __name__ == "__main__":
    main()
