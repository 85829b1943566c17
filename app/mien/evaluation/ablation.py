"""The ablation study and parameter sweeps of Nikisins 2013, section VI, on any dataset."""

from collections.abc import Callable
from itertools import product
from typing import Any

from mien.engines.mslbp_paper import MAX_PAIR_COUNT, MslbpPaper, PaperModel, PaperParameters, fit_weights
from mien.evaluation.acquisition import AcquiredSample
from mien.evaluation.protocols import DatasetSplit, Protocol, build_protocol_model, build_splits, sample_training_set
from mien.evaluation.results import AblationStep, Accuracy, GridPoint, Study, VariancePoint
from mien.evaluation.scoring import compute_rank1
from mien.evaluation.search import SearchResult, search_gallery
from mien.learning.block_pca import fit_block_pca, truncate_bases
from mien.learning.pair_sampling import MatedPairs, sample_mated_pairs

type SplitsByProtocol = dict[Protocol, list[DatasetSplit]]

_PROTOCOLS: tuple[Protocol, ...] = ("paper", "disjoint")
_BASELINE = {"mean_filter": 1, "feature_weights": False, "block_weights": "none", "variance": None}
# Each stage's name in report.json, its published rank-1 on FERET fa/fb, and its overrides of the parameters.
_ABLATION_STEPS: list[tuple[str, float | None, dict[str, Any]]] = [
    ("LBP at one radius", None, {**_BASELINE, "radii": 1}),
    ("Multi-scale LBP", 0.968, _BASELINE),
    ("+ mean filter", 0.978, {"feature_weights": False, "block_weights": "none", "variance": None}),
    ("+ feature weights", 0.981, {"block_weights": "none", "variance": None}),
    ("+ block weights, random impostors", None, {"block_weights": "random", "variance": None}),
    ("+ block weights, nearest impostors", 0.992, {"block_weights": "nearest", "variance": None}),
    ("+ PCA", 0.991, {"samples": 0}),
    ("+ PCA with altered copies", None, {}),
]
_GRID = list(product((7, 9, 11), range(6, 11)))
_GRID_RADIUS_COUNT = 3
_VARIANCES = [thousandths / 1000 for thousandths in range(850, 1000, 5)]

STUDY_STEP_COUNT = len(_ABLATION_STEPS) + len(_GRID) + len(_VARIANCES)


def run_ablation_study(
    parameters: PaperParameters,
    gallery: list[AcquiredSample],
    probes: list[AcquiredSample],
    advance_progress: Callable[[], None],
) -> Study:
    """`advance_progress` is called STUDY_STEP_COUNT times."""
    splits_by_protocol = {protocol: build_splits(protocol, gallery, probes) for protocol in _PROTOCOLS}
    steps = _run_ablation_steps(parameters, splits_by_protocol, advance_progress)
    pairs = _sample_training_pairs(splits_by_protocol["paper"][0])
    models = {
        selection: fit_weights(pairs, parameters.model_copy(update={"block_weights": selection}))
        for selection in ("nearest", "random")
    }
    return Study(
        ladder=steps,
        grid_sweep=_sweep_grid(parameters, splits_by_protocol["paper"], advance_progress),
        variance_sweep=_sweep_variance(parameters, splits_by_protocol, advance_progress),
        costs={selection: model.costs.tolist() for selection, model in models.items()},
        block_weights=models["nearest"].block_weights.reshape(parameters.regions, -1).tolist(),
        parameters=parameters.model_dump(mode="json"),
    )


def _run_ablation_steps(
    parameters: PaperParameters, splits_by_protocol: SplitsByProtocol, advance_progress: Callable[[], None]
) -> list[AblationStep]:
    results = []
    for stage, published_rank1, overrides in _ABLATION_STEPS:
        variant = parameters.model_copy(update=overrides)
        results.append(
            AblationStep(
                stage,
                published_rank1,
                {
                    protocol: _evaluate_variant(variant, protocol, splits)
                    for protocol, splits in splits_by_protocol.items()
                },
            )
        )
        advance_progress()
    return results


def _sweep_grid(
    parameters: PaperParameters, splits: list[DatasetSplit], advance_progress: Callable[[], None]
) -> list[GridPoint]:
    """Figure 6. The baseline has no fitted stage, so one protocol is enough."""
    points = []
    for size, regions in _GRID:
        variant = parameters.model_copy(
            update={**_BASELINE, "radii": _GRID_RADIUS_COUNT, "neighbourhood": size, "regions": regions}
        )
        points.append(GridPoint(size, regions, _evaluate_variant(variant, "paper", splits).rate))
        advance_progress()
    return points


def _sweep_variance(
    parameters: PaperParameters, splits_by_protocol: SplitsByProtocol, advance_progress: Callable[[], None]
) -> list[VariancePoint]:
    """Figure 9. Only the number of axes changes, so the weights and the axes are fitted once per split."""
    model_factories = {
        protocol: [(split, _create_model_factory(parameters, split)) for split in splits]
        for protocol, splits in splits_by_protocol.items()
    }
    points = []
    for variance in _VARIANCES:
        rates, template_size = {}, 0
        for protocol, splits in model_factories.items():
            results: list[SearchResult] = []
            for split, build_model in splits:
                results += search_gallery(model := build_model(variance), split)
                template_size = template_size or model.template_size
            rates[str(protocol)] = compute_rank1(results).rate
        points.append(VariancePoint(variance, template_size, rates))
        advance_progress()
    return points


def _create_model_factory(parameters: PaperParameters, split: DatasetSplit) -> Callable[[float], PaperModel]:
    pairs = _sample_training_pairs(split)
    model = fit_weights(pairs, parameters)
    sample = model.compute_weighted_histograms(pairs.first + pairs.second)
    axes = fit_block_pca(sample)
    return lambda variance: model.with_bases(truncate_bases(axes, variance), sample)


def _evaluate_variant(parameters: PaperParameters, protocol: Protocol, splits: list[DatasetSplit]) -> Accuracy:
    engine = MslbpPaper()
    return compute_rank1(
        [
            result
            for split in splits
            for result in search_gallery(build_protocol_model(engine, parameters, protocol, split), split)
        ]
    )


def _sample_training_pairs(split: DatasetSplit) -> MatedPairs:
    return sample_mated_pairs(*sample_training_set(split.training, MslbpPaper.max_training_faces), MAX_PAIR_COUNT)
