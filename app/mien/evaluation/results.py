"""The results of an evaluation. Rates are fractions from 0 to 1.

The field names are the keys of report.json, a public format, so they must not be renamed.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Accuracy:
    right: int  # Mated searches with the mate at rank 1.
    searches: int
    rate: float
    interval: tuple[float, float]  # 95%


@dataclass(frozen=True)
class Candidate:
    person: str
    image: str
    distance: float


@dataclass(frozen=True)
class Mistake:
    person: str
    image: str
    rank: int
    found: Candidate  # The non-mated rank-1 candidate.
    wanted: Candidate  # The mate.


@dataclass(frozen=True)
class Distances:
    """Histograms of the searches, with bins between consecutive `edges`."""

    edges: list[float]
    own: list[int]  # Mated.
    nearest_other: list[int]  # Nearest non-mated.


@dataclass(frozen=True)
class Decision:
    """What the service would answer for one probe."""

    person: str
    image: str
    is_mated: bool  # Whether the person is in the gallery, even if enrollment failed.
    match: str | None
    threshold: float | None  # None if the probe has no face, or nobody is enrolled.
    problem: str | None  # The error code, if the probe has no usable face.
    non_mated_match: str | None  # The match if the probe's person were not enrolled.
    counts_for_fpir: bool  # False for a person in the training set, unless everyone is.


@dataclass(frozen=True)
class SearchRate:
    """The fraction of searches that have an outcome. `rate` and `interval` are None without searches."""

    count: int
    searches: int
    people: int
    rate: float | None
    interval: tuple[float, float] | None  # 95%
    is_too_small: bool  # Too few people to compare this rate with another.


@dataclass(frozen=True)
class GroupRates:
    attribute: str
    value: str | None  # None for the people who have no value.
    people: int  # With a probe.
    fpir: SearchRate
    fnir: SearchRate


@dataclass(frozen=True)
class ServiceRates:
    """The service's decisions at `target_fpir`, with the thresholds that it would set itself."""

    target_fpir: float
    matched: SearchRate  # Mated searches that match the mate.
    wrongly_matched: SearchRate  # Mated searches that match someone else.
    refused: SearchRate  # Mated searches without a usable face.
    fnir: SearchRate
    fpir: SearchRate
    groups: list[GroupRates]
    decisions: list[Decision]


@dataclass(frozen=True)
class Run:
    """`fnir_at_fpir` and `tradeoff` use thresholds that are chosen in hindsight, unlike `service`."""

    engine: str
    protocol: str
    service: ServiceRates
    parameters: dict[str, Any]
    code_bytes: int  # The template size.
    rank1: Accuracy
    cmc: list[float]
    strangers: int  # The number of non-mated searches.
    fnir_at_fpir: dict[str, float | None]
    tradeoff: list[tuple[float, float]]  # The DET curve: (FPIR, FNIR).
    distances: Distances
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Failure:
    role: str
    person: str
    image: str
    problem: str  # The error code.
    detail: str
    engines: list[str]  # Those for which the image fails: quality limits depend on the engine.


@dataclass(frozen=True)
class AblationStep:
    stage: str
    published: float | None
    rank1: dict[str, Accuracy]  # by protocol


@dataclass(frozen=True)
class GridPoint:
    neighbourhood: int
    regions: int
    rank1: float


@dataclass(frozen=True)
class VariancePoint:
    variance: float
    length: int  # The template size in bytes, under the paper's protocol.
    rank1: dict[str, float]  # by protocol


@dataclass(frozen=True)
class Study:
    ladder: list[AblationStep]  # The cumulative ablation.
    grid_sweep: list[GridPoint]
    variance_sweep: list[VariancePoint]
    costs: dict[str, list[float]]  # by the selection of non-mated pairs
    block_weights: list[list[float]]
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Report:
    dataset: str
    detector: str
    people: int
    enrolled: int
    probes: int
    runs: list[Run]
    failures: list[Failure]
    skipped: list[str]
    study: Study | None
