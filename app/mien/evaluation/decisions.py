"""The service's answer to each search, from its own threshold and match rule."""

from collections import Counter
from collections.abc import Sequence

from mien import schemas
from mien.engines.base import Model
from mien.engines.shared_condition import select_threshold
from mien.evaluation.protocols import DatasetSplit
from mien.evaluation.results import Decision
from mien.evaluation.search import SearchResult
from mien.matching.calibration import MIN_RANKED_COUNT, NonMatedDistribution, ThresholdCalibrator
from mien.matching.decision import ProbeResult, decide_matches
from mien.matching.distance import DISTANCE_DECIMALS


class SimulatedCollection:
    """A collection that holds the gallery of `split`, and has no fixed threshold."""

    def __init__(self, model: Model, prior: NonMatedDistribution, split: DatasetSplit, target_fpir: float) -> None:
        self._model = model
        self._calibrator = ThresholdCalibrator(prior, model.condition_sensitivity)
        self._target_fpir = target_fpir
        self._face_counts = Counter(sample.image.person for sample in split.gallery if sample.failure_code is None)
        self._face_count = self._face_counts.total()

    def decide_searches(self, results: Sequence[SearchResult]) -> list[Decision]:
        # People in the training set are unusually far from all others, so they would understate the FPIR.
        has_unseen = any(result.is_unseen for result in results)
        return [self._decide_search(result, counts_for_fpir=result.is_unseen or not has_unseen) for result in results]

    def _decide_search(self, result: SearchResult, *, counts_for_fpir: bool) -> Decision:
        image, problem = result.probe.image, result.probe.failure_code
        match, threshold = self._decide_match(result, excluded_person=None)
        non_mated_match, _ = self._decide_match(result, excluded_person=image.person)
        return Decision(
            image.person, image.name, result.is_mated, match, threshold, problem, non_mated_match, counts_for_fpir
        )

    def _decide_match(self, result: SearchResult, excluded_person: str | None) -> tuple[str | None, float | None]:
        """Return the match and the threshold, as if `excluded_person` had never been enrolled."""
        neighbors = [each for each in result.neighbors if each.sample.image.person != excluded_person]
        if not neighbors:
            return None, None
        nearest, distances = neighbors[0], [each.distance for each in neighbors[:MIN_RANKED_COUNT]]
        excluded_face_count = self._face_counts[excluded_person] if excluded_person else 0
        person_count = len(self._face_counts) - bool(excluded_face_count)
        face_count = self._face_count - excluded_face_count

        def compute_threshold(shared_condition: float) -> float:
            threshold = self._calibrator.compute_identification_threshold(
                self._target_fpir, person_count, face_count, distances, shared_condition
            )
            return round(threshold, DISTANCE_DECIMALS)

        distance = round(nearest.distance, DISTANCE_DECIMALS)
        threshold = select_threshold(
            self._model, compute_threshold, distance, result.probe.capture, lambda: nearest.sample.capture
        )
        candidate = schemas.Candidate(person=nearest.sample.image.person, face_id=0, distance=distance)
        (decision,) = decide_matches([ProbeResult([candidate], threshold, result.probe.failure_code)])
        return decision.match, threshold
