import pytest

from mien.matching.decision import MatchDecision, ProbeResult, decide_matches, decide_verification
from mien.schemas import Candidate


def build_probe(threshold=0.6, rejection_reason=None, quality_warning=None, **distances):
    candidates = [Candidate(person=person, face_id=1, distance=distance) for person, distance in distances.items()]
    return ProbeResult(candidates, threshold, rejection_reason, quality_warning)


def decide_outcomes(*probes):
    return [(decision.match, decision.reason) for decision in decide_matches(probes)]


def test_decide_matches_accepts_candidates_up_to_the_probe_threshold():
    probe = build_probe(threshold=0.5, ada=0.4, bob=0.5, eve=0.55)
    assert decide_matches([probe]) == [MatchDecision("ada", None, probe.candidates[:2])]


@pytest.mark.parametrize(
    ("probe", "expected_reason"),
    [
        (build_probe(), None),
        (build_probe(ada=0.6001), None),
        (build_probe(threshold=0.5, ada=0.6), None),
        (build_probe(quality_warning="occluded", ada=0.7), "occluded"),
        (build_probe(rejection_reason="blurred"), "blurred"),
        (build_probe(rejection_reason="blurred", ada=0), "blurred"),
        (build_probe(threshold=0.5, rejection_reason="blurred", ada=0.55), "blurred"),
    ],
)
def test_decide_matches_accepts_no_candidate_without_a_match(probe, expected_reason):
    assert decide_matches([probe]) == [MatchDecision(None, expected_reason, [])]


def test_decide_matches_ignores_a_quality_warning_for_a_match():
    assert decide_outcomes(build_probe(quality_warning="occluded", ada=0.5)) == [("ada", None)]


def test_decide_matches_gives_a_person_to_the_nearest_face_only():
    farther, nearer = build_probe(ada=0.4, bob=0.45), build_probe(ada=0.3)
    assert decide_matches([farther, nearer]) == [
        MatchDecision(None, "already_named", []),
        MatchDecision("ada", None, nearer.candidates),
    ]


def test_decide_matches_prefers_the_first_face_on_a_tie():
    outcomes = decide_outcomes(build_probe(ada=0.3), build_probe(ada=0.3), build_probe(bob=0.3))
    assert outcomes == [("ada", None), (None, "already_named"), ("bob", None)]


def test_decide_matches_ignores_a_nearer_face_when_it_has_no_match():
    rejected, distant = build_probe(rejection_reason="too_dark", ada=0.1), build_probe(threshold=0.1, ada=0.2)
    outcomes = decide_outcomes(rejected, distant, build_probe(ada=0.5))
    assert outcomes == [(None, "too_dark"), (None, None), ("ada", None)]


def test_decide_matches_returns_nothing_without_faces():
    assert decide_outcomes() == []


@pytest.mark.parametrize(
    ("distance", "rejection_reason", "expected"), [(0.5, None, True), (0.5001, None, False), (0, "blurred", False)]
)
def test_decide_verification_requires_quality_and_distance(distance, rejection_reason, expected):
    assert decide_verification(distance, 0.5, rejection_reason) is expected
