"""The match rule: pure functions from distances and thresholds to identification and verification decisions."""

from collections.abc import Sequence
from typing import NamedTuple

from mien.schemas import Candidate

DUPLICATE_MATCH_REASON = "already_named"  # A public reason code.


class ProbeResult(NamedTuple):
    candidates: Sequence[Candidate]  # Distinct people, by ascending distance.
    threshold: float  # This probe's own, which is at most the collection's.
    rejection_reason: str | None  # Why the face failed the quality checks.
    quality_warning: str | None = None  # A defect that the engine tolerates. It is the reason for a non-match.


class MatchDecision(NamedTuple):
    match: str | None  # The matched person's id.
    reason: str | None  # Why there is no match; None if a good face has no candidate within its threshold.
    accepted_candidates: list[Candidate]  # Those within the probe's threshold; empty without a match.


def decide_matches(probes: Sequence[ProbeResult]) -> list[MatchDecision]:
    """Return the open-set identification decision for each of `probes`, which are the faces of one image.

    A person matches at most one face: the nearest, or the first of equals. Another face with the same rank-1
    candidate does not fall back on its rank-2 candidate.
    """
    decisions = [_decide_match(probe) for probe in probes]
    matched_indexes = [index for index, decision in enumerate(decisions) if decision.match is not None]
    matched_person_ids = set()
    for index in sorted(matched_indexes, key=lambda index: probes[index].candidates[0].distance):
        if (person_id := decisions[index].match) in matched_person_ids:
            decisions[index] = MatchDecision(None, DUPLICATE_MATCH_REASON, [])
        matched_person_ids.add(person_id)
    return decisions


def decide_verification(distance: float, threshold: float, rejection_reason: str | None) -> bool:
    """Return the 1:1 decision: whether the face passed the quality checks and is within `threshold`, inclusive."""
    return rejection_reason is None and distance <= threshold


def _decide_match(probe: ProbeResult) -> MatchDecision:
    if probe.rejection_reason:
        return MatchDecision(None, probe.rejection_reason, [])
    if accepted := [candidate for candidate in probe.candidates if candidate.distance <= probe.threshold]:
        return MatchDecision(accepted[0].person, None, accepted)
    return MatchDecision(None, probe.quality_warning, [])
