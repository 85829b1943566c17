"""Aggregates search results into the figures of a report."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mien import schemas
from mien.engines.base import Engine, Parameters
from mien.evaluation.acquisition import AcquiredSample
from mien.evaluation.decisions import SimulatedCollection
from mien.evaluation.error_rates import compute_service_rates
from mien.evaluation.groups import Attributes
from mien.evaluation.metrics import compute_cmc, compute_det_curve, compute_fnir, compute_wilson_interval
from mien.evaluation.priors import build_protocol_prior
from mien.evaluation.protocols import Protocol, build_protocol_model, build_splits
from mien.evaluation.results import Accuracy, Candidate, Decision, Distances, Mistake, Run
from mien.evaluation.search import NearestSample, SearchResult, search_gallery
from mien.matching.decision import ProbeResult, decide_matches

TARGET_FPIRS = (0.001, 0.01, 0.1)
_MAX_CMC_RANK = 20
_MAX_MISTAKE_COUNT = 12
_HISTOGRAM_BIN_COUNT = 40


class ServiceOptions(NamedTuple):
    """What the service's decisions and their rates depend on, besides the model and the images."""

    engines: Mapping[str, Engine[Any]]  # A fitted model's prior derives from the default engine's.
    target_fpir: float
    attributes: Attributes


def score_engine(
    engine: Engine[Any],
    parameters: Parameters,
    protocol: Protocol,
    gallery: list[AcquiredSample],
    probes: list[AcquiredSample],
    options: ServiceOptions,
) -> Run:
    splits = build_splits(protocol, gallery, probes)
    models = [build_protocol_model(engine, parameters, protocol, split) for split in splits]
    results: list[SearchResult] = []
    decisions: list[Decision] = []
    for model, split in zip(models, splits, strict=True):
        prior = build_protocol_prior(options.engines, engine, protocol, model, split)
        results += (split_results := search_gallery(model, split))
        decisions += SimulatedCollection(model, prior, split, options.target_fpir).decide_searches(split_results)
    mated_results = [result for result in results if result.is_mated]
    non_mated_results = [result for result, each in zip(results, decisions, strict=True) if each.counts_for_fpir]
    mated_distances = np.array(
        [
            _compute_match_distance(result, result.nearest_mated if result.rank == 1 else None)
            for result in mated_results
        ]
    )
    non_mated_distances = np.array(
        [_compute_match_distance(result, result.nearest_non_mated) for result in non_mated_results]
    )
    person_count = max(len({sample.image.person for sample in split.gallery}) for split in splits)
    return Run(
        engine=engine.name,
        protocol=protocol,
        service=compute_service_rates(decisions, options.target_fpir, options.attributes),
        parameters={} if protocol == "starter" else parameters.model_dump(mode="json"),
        code_bytes=max(model.template_size for model in models),
        rank1=compute_rank1(results),
        cmc=compute_cmc(
            np.array([result.rank or np.inf for result in mated_results]), min(person_count, _MAX_CMC_RANK)
        ),
        strangers=len(non_mated_distances),
        fnir_at_fpir={str(fpir): compute_fnir(fpir, mated_distances, non_mated_distances) for fpir in TARGET_FPIRS},
        tradeoff=compute_det_curve(mated_distances, non_mated_distances),
        distances=_compute_distance_histograms(results),
        mistakes=_select_worst_mistakes(results),
    )


def compute_rank1(results: list[SearchResult]) -> Accuracy:
    mated_results = [result for result in results if result.is_mated]
    is_correct = np.array([result.rank == 1 for result in mated_results])
    person_indexes = np.unique([result.probe.image.person for result in mated_results], return_inverse=True)[1]
    return Accuracy(
        int(is_correct.sum()),
        len(is_correct),
        float(is_correct.mean()),
        compute_wilson_interval(is_correct, person_indexes),
    )


def _compute_match_distance(result: SearchResult, nearest: NearestSample | None) -> float:
    """Return the lowest threshold at which the service matches the probe to `nearest`, or infinity if none does."""
    candidates = (
        [schemas.Candidate(person=nearest.sample.image.person, face_id=0, distance=nearest.distance)] if nearest else []
    )
    (decision,) = decide_matches([ProbeResult(candidates, np.inf, result.probe.failure_code)])
    return np.inf if decision.match is None else decision.accepted_candidates[0].distance


def _compute_distance_histograms(results: list[SearchResult]) -> Distances:
    mated = [result.nearest_mated.distance for result in results if result.nearest_mated]
    non_mated = [result.nearest_non_mated.distance for result in results if result.nearest_non_mated]
    edges = np.histogram_bin_edges(mated + non_mated, bins=_HISTOGRAM_BIN_COUNT)
    return Distances(edges.tolist(), np.histogram(mated, edges)[0].tolist(), np.histogram(non_mated, edges)[0].tolist())


def _select_worst_mistakes(results: list[SearchResult]) -> list[Mistake]:
    """Return the rank-1 errors with the largest margin between the mated and the non-mated distance."""
    mistakes = [
        Mistake(
            result.probe.image.person,
            result.probe.image.name,
            result.rank,
            _build_candidate(result.nearest_non_mated),
            _build_candidate(result.nearest_mated),
        )
        for result in results
        if result.nearest_mated and result.nearest_non_mated and result.rank and result.rank > 1
    ]
    return sorted(mistakes, key=lambda mistake: mistake.found.distance - mistake.wanted.distance)[:_MAX_MISTAKE_COUNT]


def _build_candidate(nearest: NearestSample) -> Candidate:
    return Candidate(nearest.sample.image.person, nearest.sample.image.name, nearest.distance)
