"""One person's continuous presence in a video, and the decision on it. The API calls it a track."""

import math
from dataclasses import dataclass

from mien.matching.decision import MatchDecision, ProbeResult
from mien.schemas.tracks import TrackState
from mien.services.tracks.evidence import Evidence, FaceSample
from mien.vision import AlignedFace, BoundingBox

_MIN_POOR_VISIT_SECONDS = 0.6  # A shorter visit without a good frame is a false detection, or someone turning away.
# A visit without a match becomes `unknown` after this long with a clear face, or else after the longer time.
_CLEAR_TIMEOUT_SECONDS, _UNCLEAR_TIMEOUT_SECONDS = 3.0, 10.0
_MIN_SEARCH_WEIGHT = 0.25


@dataclass(eq=False)
class Visit:
    evidence: Evidence
    start_seconds: float
    end_seconds: float
    box: BoundingBox  # At `end_seconds`.
    track_id: int = 0  # Assigned when the visit is first reported.
    state: TrackState = "pending"
    decided_seconds: float | None = None
    clear_seconds: float = math.inf  # When it first had a clear sample.
    search_count: float = 0  # A poor frame is far from everybody, so its search counts only in part.
    revision: int = -1  # The collection's, at the last search.
    result: tuple[AlignedFace, ProbeResult, MatchDecision] | None = None  # Of the last search.

    @property
    def match(self) -> str | None:
        return self.result[2].match if self.result else None

    @property
    def has_clear_sample(self) -> bool:
        return self.evidence.best_sample.is_clear

    @property
    def is_reportable(self) -> bool:
        is_brief = self.end_seconds - self.start_seconds < _MIN_POOR_VISIT_SECONDS
        is_good = self.has_clear_sample and not self.evidence.best_sample.face.quality_warning
        return bool(self.track_id or self.match) or is_good or not is_brief

    @property
    def is_distinct(self) -> bool:
        """Whether a successor has lasted long enough to be more than the previous person's turning away."""
        return self.end_seconds - self.start_seconds >= _MIN_POOR_VISIT_SECONDS

    @property
    def is_overdue(self) -> bool:
        deadline = min(self.clear_seconds + _CLEAR_TIMEOUT_SECONDS, self.start_seconds + _UNCLEAR_TIMEOUT_SECONDS)
        return self.state == "pending" and self.end_seconds >= deadline

    def add_sample(self, sample: FaceSample, seconds: float) -> None:
        self.evidence.add_sample(sample)
        self.count_sample(sample, seconds)

    def count_sample(self, sample: FaceSample, seconds: float) -> None:
        if sample.template is not None:
            self.search_count += max(sample.weight, _MIN_SEARCH_WEIGHT)
        if self.has_clear_sample:
            self.clear_seconds = min(self.clear_seconds, seconds)
