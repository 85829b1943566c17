"""Train the default engine's starter model: python scripts/train_starter.py DIRECTORY

DIRECTORY has one subdirectory of images per person, with the face near the center. A good model takes thousands of
people, and hundreds with several images. docs/model-card.md describes the procedure.
"""

import argparse
from collections.abc import Iterable, Sequence
from itertools import cycle, islice, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans  # type: ignore[import-untyped]

from mien.arrays import FloatArray
from mien.engines.base import Model
from mien.engines.mslbp.block_projection import compute_pair_descriptors
from mien.engines.mslbp.cluster_centering import ClusterCentering
from mien.engines.mslbp.descriptor import CELL_COUNT, compute_descriptor
from mien.engines.mslbp.engine import MAX_PAIR_COUNT, STARTER_PATH, Mslbp, MslbpModel
from mien.engines.mslbp.pose_correction import PoseCorrection
from mien.engines.neural.presets import create_neural_engine
from mien.engines.serialization import serialize_model
from mien.imaging.crop import Crop
from mien.inference.model_download import locate_model_file
from mien.learning.pair_sampling import sample_mated_pairs
from mien.training.capture_conditions import Condition, simulate_capture
from mien.training.cell_subspaces import SUBSPACE_SIZE, CellSubspaces, fit_cell_subspaces
from mien.training.crops import load_central_faces
from mien.training.distillation import compute_teacher_targets
from mien.training.morphs import generate_morphs
from mien.training.pose_regressor import detect_landmarks, train_pose_correction
from mien.training.projection_training import TrainingSet, compute_embeddings, train_projection_network
from mien.vision import FaceExtractor
from mien.vision.detectors import yunet

DEFAULT_AUGMENTATION_COUNT, DEFAULT_STEP_COUNT = 26, 900
POSE_VIEW_COUNT = 8
MORPHS_PER_FACE = 3
AUGMENTED_PAIR_FRACTION = 0.5
MAX_CLUSTER_COUNT = 256
MIN_VIEWS_PER_CLUSTER = 32
CLUSTERED_VIEWS_PER_PERSON = 4


def fit_subspaces(crops: Sequence[Crop], person_ids: NDArray[np.int64], pose: PoseCorrection) -> CellSubspaces:
    """Fit feature weights and PCA on mated pairs, some of which have an augmented second face."""
    rng = np.random.default_rng(0)
    pairs = sample_mated_pairs(crops, person_ids, MAX_PAIR_COUNT)
    second = [
        Crop(simulate_capture(crop.gray_pixels, condition, rng)[0]) if rng.random() < AUGMENTED_PAIR_FRACTION else crop
        for crop, condition in zip(pairs.second, cycle(Condition))
    ]
    return fit_cell_subspaces(
        compute_pair_descriptors(
            pairs._replace(second=second), lambda crop: compute_descriptor(pose.correct_crop(crop))
        )
    )


def build_training_set(
    crops: Sequence[Crop],
    view_conditions: Sequence[Iterable[Condition]],
    teacher: Model,
    pose: PoseCorrection,
    subspaces: CellSubspaces,
) -> TrainingSet:
    """View 0 is the crops. Each item of `view_conditions` adds a view, and yields the condition of each crop in it."""
    samples = np.empty((1 + len(view_conditions), len(crops), 2, CELL_COUNT, SUBSPACE_SIZE), np.int8)
    for view, conditions in enumerate([repeat(None), *view_conditions]):
        rng = np.random.default_rng(view)
        copies = (
            Crop(simulate_capture(crop.gray_pixels, condition, rng)[0]) if condition else crop
            for crop, condition in zip(crops, conditions, strict=False)
        )
        samples[view] = subspaces.project_descriptors(compute_descriptor(pose.correct_crop(crop)) for crop in copies)
    return TrainingSet(samples, compute_teacher_targets(teacher.encode(crops)))


def fit_centroids(vectors: FloatArray, cluster_count: int) -> FloatArray:
    """Return the (cluster_count, dimensions) k-means centroids of the (samples, dimensions) `vectors`."""
    return KMeans(cluster_count, random_state=0).fit(vectors).cluster_centers_.astype(np.float32)


def fit_model(
    real_faces: TrainingSet,
    person_ids: NDArray[np.int64],
    morphs: TrainingSet,
    pose: PoseCorrection,
    subspaces: CellSubspaces,
    step_count: int,
) -> MslbpModel:
    """Fit the stages after the descriptor."""
    rng, samples = np.random.default_rng(0), real_faces.samples
    network = train_projection_network(real_faces, person_ids, morphs, subspaces, step_count, rng)
    # One face of each person. Otherwise a person with many images gets a centroid, which is nearly their template.
    faces = np.unique(person_ids, return_index=True)[1].repeat(CLUSTERED_VIEWS_PER_PERSON)
    embeddings = compute_embeddings(network, samples[rng.integers(len(samples), size=len(faces)), faces])
    centroids = fit_centroids(embeddings, min(MAX_CLUSTER_COUNT, len(faces) // MIN_VIEWS_PER_CLUSTER + 1))
    return MslbpModel(*network.export_stages(), ClusterCentering(centroids), pose)


def main(command_line: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--model-dir", type=Path, help="where YuNet and the teacher are, as in MIEN_MODEL_DIR")
    parser.add_argument("--teacher", default="sface", help="the network to distill, as in MIEN_NEURAL_MODEL")
    parser.add_argument(
        "--retakes", type=int, default=DEFAULT_AUGMENTATION_COUNT, help="augmented copies of each image"
    )
    parser.add_argument("--steps", type=int, default=DEFAULT_STEP_COUNT, help="steps of gradient descent")
    parser.add_argument("--output", type=Path, default=STARTER_PATH)
    arguments = parser.parse_args(command_line)
    if min(arguments.retakes, arguments.steps) < 1:
        parser.error(f"--retakes and --steps must be at least 1, got {arguments.retakes} and {arguments.steps}")
    teacher = create_neural_engine(arguments.teacher, arguments.model_dir).load_starter_model()
    detector = yunet.YuNetDetector(locate_model_file(yunet.SOURCE, arguments.model_dir, timeout_seconds=None))
    crops, person_ids = load_central_faces(arguments.directory, FaceExtractor("yunet", arguments.model_dir))
    print(f"Training on {len(crops)} faces of {len(set(person_ids))} people.", flush=True)
    pose = train_pose_correction(crops, detect_landmarks(crops, detector), POSE_VIEW_COUNT, np.random.default_rng(0))
    subspaces = fit_subspaces(crops, person_ids, pose)
    view_conditions = [repeat(condition) for condition in islice(cycle(Condition), arguments.retakes)]
    real_faces = build_training_set(crops, view_conditions, teacher, pose, subspaces)
    morph_crops = list(
        islice(generate_morphs(crops, person_ids, np.random.default_rng(0)), MORPHS_PER_FACE * len(crops))
    )
    morphs = build_training_set(morph_crops, [cycle(Condition)], teacher, pose, subspaces)
    model = fit_model(real_faces, person_ids, morphs, pose, subspaces, arguments.steps)
    arguments.output.write_bytes(serialize_model(Mslbp.name, model.to_arrays()))
