"""Runs an evaluation, from labeled images to a report."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple

from mien.engines.mslbp_paper import MslbpPaper
from mien.errors import NotEnoughData
from mien.evaluation.ablation import STUDY_STEP_COUNT, run_ablation_study
from mien.evaluation.acquisition import AcquiredSample, SampleAcquirer
from mien.evaluation.dataset import Dataset, LabeledImage
from mien.evaluation.plan import AcquisitionProfile, Plan
from mien.evaluation.results import Failure, Report
from mien.evaluation.scoring import ServiceOptions, score_engine
from mien.imaging.crop import Crop
from mien.vision import FaceExtractor

type ProgressCallback = Callable[[str, float], None]  # Receives the stage name and the completed fraction overall.

_MAX_THREAD_COUNT = 8


class Evaluation(NamedTuple):
    report: Report
    crops: dict[str, Crop]  # By `LabeledImage.name`.


class _Samples(NamedTuple):
    gallery: list[AcquiredSample]
    probes: list[AcquiredSample]


def run_evaluation(
    dataset: Dataset,
    extractor: FaceExtractor,
    plan: Plan,
    options: ServiceOptions,
    report_progress: ProgressCallback,
    *,
    is_cropped: bool,
) -> Evaluation:
    stage_indexes, stage_count = count(), 3 if plan.study_parameters else 2

    def begin_stage(name: str, step_count: int) -> Callable[[], None]:
        stage_index, step_numbers = next(stage_indexes), count(1)
        return lambda: report_progress(name, (stage_index + next(step_numbers) / step_count) / stage_count)

    profiles_by_engine = {entry.engine.name: entry.profile for entry in plan.entries}
    if plan.study_parameters:
        profiles_by_engine[MslbpPaper.name] = AcquisitionProfile()
    profiles = dict.fromkeys(profiles_by_engine.values())
    advance_progress = begin_stage("Detecting faces", len(profiles) * (len(dataset.gallery) + len(dataset.probes)))
    samples = {
        profile: _acquire_dataset(SampleAcquirer(extractor, is_cropped, *profile), dataset, advance_progress)
        for profile in profiles
    }
    advance_progress = begin_stage("Searching", len(plan.entries))
    runs = []
    for engine, parameters, protocol, profile in plan.entries:
        runs.append(score_engine(engine, parameters, protocol, *samples[profile], options))
        advance_progress()
    study = None
    if plan.study_parameters:
        advance_progress = begin_stage("Running ablations", STUDY_STEP_COUNT)
        study = run_ablation_study(plan.study_parameters, *samples[AcquisitionProfile()], advance_progress)
    report = Report(
        dataset=dataset.name,
        detector="none" if is_cropped else extractor.detector,
        people=len({image.person for image in dataset.gallery}),
        enrolled=len(dataset.gallery),
        probes=len(dataset.probes),
        runs=runs,
        failures=_list_failures({name: samples[profile] for name, profile in profiles_by_engine.items()}),
        skipped=dataset.skipped,
        study=study,
    )
    all_samples = (sample for gallery, probes in samples.values() for sample in gallery + probes)
    return Evaluation(report, {sample.image.name: sample.crop for sample in all_samples if sample.crop is not None})


def _acquire_dataset(acquirer: SampleAcquirer, dataset: Dataset, advance_progress: Callable[[], None]) -> _Samples:
    gallery = _acquire_samples(acquirer, dataset.gallery, advance_progress, is_enrollment=True)
    if all(sample.failure_code for sample in gallery):
        raise NotEnoughData(f"No image could be enrolled. {gallery[0].image.name}: {gallery[0].failure_detail}")
    return _Samples(gallery, _acquire_samples(acquirer, dataset.probes, advance_progress, is_enrollment=False))


def _acquire_samples(
    acquirer: SampleAcquirer, images: list[LabeledImage], advance_progress: Callable[[], None], *, is_enrollment: bool
) -> list[AcquiredSample]:
    samples = []
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)) as executor:
        for sample in executor.map(lambda image: acquirer.acquire_sample(image, is_enrollment=is_enrollment), images):
            samples.append(sample)
            advance_progress()
    return samples


def _list_failures(samples_by_engine: dict[str, _Samples]) -> list[Failure]:
    """List a failure once, however many engines have it."""
    engines_by_failure: dict[tuple[str, LabeledImage, str, str], list[str]] = {}
    for engine, (gallery, probes) in samples_by_engine.items():
        for role, samples in (("gallery", gallery), ("probe", probes)):
            for sample in samples:
                if sample.failure_code:
                    key = role, sample.image, sample.failure_code, sample.failure_detail
                    engines_by_failure.setdefault(key, []).append(engine)
    return [
        Failure(role, image.person, image.name, code, detail, engines)
        for (role, image, code, detail), engines in engines_by_failure.items()
    ]
