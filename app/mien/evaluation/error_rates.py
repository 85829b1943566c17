"""The error rates of the service's decisions, overall and for each group of people."""

from collections.abc import Sequence

import numpy as np

from mien.evaluation.groups import Attributes
from mien.evaluation.metrics import compute_bootstrap_interval
from mien.evaluation.results import Decision, GroupRates, SearchRate, ServiceRates

MIN_PERSON_COUNT = 30  # With fewer, a rate is marked as too small a sample to compare.


def compute_service_rates(decisions: list[Decision], target_fpir: float, attributes: Attributes) -> ServiceRates:
    mated = [decision for decision in decisions if decision.is_mated]
    return ServiceRates(
        target_fpir=target_fpir,
        matched=_compute_rate([(each.person, each.match == each.person) for each in mated]),
        wrongly_matched=_compute_rate([(each.person, each.match not in (None, each.person)) for each in mated]),
        refused=_compute_rate([(each.person, each.problem is not None) for each in mated]),
        fnir=_compute_fnir(decisions),
        fpir=_compute_fpir(decisions),
        groups=[
            group for name, values in attributes.items() for group in _compute_group_rates(decisions, name, values)
        ],
        decisions=decisions,
    )


def _compute_group_rates(decisions: list[Decision], attribute: str, values: dict[str, str]) -> list[GroupRates]:
    """Return the groups, largest first. A search belongs to the group of its probe, and covers the whole gallery."""
    decisions_by_value: dict[str | None, list[Decision]] = {}
    for decision in decisions:
        decisions_by_value.setdefault(values.get(decision.person), []).append(decision)
    groups = [
        GroupRates(attribute, value, len({each.person for each in group}), _compute_fpir(group), _compute_fnir(group))
        for value, group in decisions_by_value.items()
    ]
    return sorted(groups, key=lambda group: (group.value is None, -group.people, group.value))


def _compute_fnir(decisions: Sequence[Decision]) -> SearchRate:
    return _compute_rate([(each.person, each.match != each.person) for each in decisions if each.is_mated])


def _compute_fpir(decisions: Sequence[Decision]) -> SearchRate:
    return _compute_rate(
        [(each.person, each.non_mated_match is not None) for each in decisions if each.counts_for_fpir]
    )


def _compute_rate(searches: Sequence[tuple[str, bool]]) -> SearchRate:
    """Each of `searches` is the probe's person, and whether the search had the outcome that is counted."""
    if not searches:
        return SearchRate(0, 0, 0, None, None, is_too_small=True)
    people, person_indexes = np.unique([person for person, _ in searches], return_inverse=True)
    outcomes = np.array([has_outcome for _, has_outcome in searches])
    return SearchRate(
        count=int(outcomes.sum()),
        searches=len(outcomes),
        people=len(people),
        rate=float(outcomes.mean()),
        interval=compute_bootstrap_interval(outcomes, person_indexes),
        is_too_small=len(people) < MIN_PERSON_COUNT,
    )
