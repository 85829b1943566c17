import pytest

from mien.evaluation.error_rates import MIN_PERSON_COUNT, compute_service_rates
from mien.evaluation.results import Decision


def create_decision(person, match, *, is_mated=True, problem=None, non_mated_match=None, counts_for_fpir=True):
    return Decision(person, f"{person}/1.jpg", is_mated, match, 0.5, problem, non_mated_match, counts_for_fpir)


def test_refusals_and_wrong_matches_count_as_misses():
    decisions = [
        create_decision("a", "a", non_mated_match="b", counts_for_fpir=False),
        create_decision("b", "a", non_mated_match="a"),
        create_decision("c", None, problem="no_face"),
        create_decision("d", None),
        create_decision("guest", None, is_mated=False),
    ]
    rates = compute_service_rates(decisions, 0.01, {})
    assert (rates.matched.rate, rates.wrongly_matched.rate, rates.refused.rate) == (0.25, 0.25, 0.25)
    assert (rates.fnir.rate, rates.fpir.count, rates.fpir.searches) == (0.75, 1, 4)


def test_groups_have_their_own_rates_and_are_marked_when_too_small():
    staff = [f"e-{number}" for number in range(MIN_PERSON_COUNT)]
    decisions = [create_decision(person, person) for person in staff] + [create_decision("late", None)] * 100
    decisions.append(create_decision("guest", "e-1", is_mated=False, non_mated_match="e-1"))
    shifts = dict.fromkeys(staff, "day") | {"late": "night"}
    groups = compute_service_rates(decisions, 0.01, {"shift": shifts}).groups
    assert [(each.value, each.people, each.fpir.rate, each.fnir.rate, each.fnir.is_too_small) for each in groups] == [
        ("day", MIN_PERSON_COUNT, 0, 0, False),
        ("night", 1, 0, 1, True),
        (None, 1, 1, None, True),
    ]
    assert groups[0].fnir.interval == pytest.approx((0, 0.114), abs=0.001)  # No error is not proof of a rate of 0.


def test_interval_does_not_narrow_with_copies_of_each_search():
    decisions = [create_decision(str(number), str(number) if number % 4 else None) for number in range(40)]
    once, repeated = (compute_service_rates(decisions * count, 0.01, {}).fnir.interval for count in (1, 50))
    assert repeated == pytest.approx(once)
    assert once == pytest.approx((0.125, 0.4), abs=0.03)
