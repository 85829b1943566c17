"""Grouping the faces of a few frames by person. The frames need not be adjacent, so positions play no part."""

from collections.abc import Sequence
from dataclasses import dataclass

from mien.matching.decision import ProbeResult, decide_matches
from mien.matching.fusion import compute_burst_fpir
from mien.services.tracks.evidence import Evidence, EvidenceMatcher, FaceSample
from mien.vision import AlignedFace

_GROUPING_FMR = 0.01


@dataclass(eq=False)
class _Group:
    evidence: Evidence
    samples: dict[int, FaceSample]  # By the index of their frame.

    def add_sample(self, frame_index: int, sample: FaceSample) -> None:
        self.samples[frame_index] = sample
        self.evidence.add_sample(sample)


def search_burst(
    matcher: EvidenceMatcher, frames: Sequence[Sequence[FaceSample]], top_k: int
) -> list[tuple[AlignedFace, ProbeResult]]:
    """Return each person's best face and fused search result. Those who are in the most frames come first."""
    groups = _group_samples(matcher, frames)
    # One person may have been split into several groups, each of which is a chance of a false match.
    search_count = max(1, len(groups) / max(1, *map(len, frames)))
    target_fpir = compute_burst_fpir(matcher.snapshot.collection.target_fpir, search_count)
    groups.sort(key=lambda group: (-len(group.samples), -group.evidence.best_sample.face.box.width))
    results, frames_by_person = [], dict[str, set[int]]()
    for group in groups:
        face, probe = matcher.search_gallery(group.evidence, target_fpir, top_k)
        if person := decide_matches([probe])[0].match:
            is_repeated = person in frames_by_person and frames_by_person[person].isdisjoint(group.samples)
            frames_by_person.setdefault(person, set()).update(group.samples)
            if is_repeated:
                continue
        results.append((face, probe))
    return results


def _group_samples(matcher: EvidenceMatcher, frames: Sequence[Sequence[FaceSample]]) -> list[_Group]:
    """Add each sample, best first, to the nearest group that has no face in its frame."""
    indexed_samples = [(index, sample) for index, samples in enumerate(frames) for sample in samples]
    indexed_samples.sort(key=lambda item: (item[1].template is None, -item[1].weight))
    groups: list[_Group] = []
    for frame_index, sample in indexed_samples:
        free_groups = [group for group in groups if frame_index not in group.samples]
        if sample.template is None and free_groups:  # It cannot be told apart from the people of the other frames.
            free_groups[0].add_sample(frame_index, sample)
            continue
        nearest = min(free_groups, key=lambda group: matcher.compute_distance(group.evidence, sample), default=None)
        if nearest and matcher.is_same_person(nearest.evidence, sample, _GROUPING_FMR):
            nearest.add_sample(frame_index, sample)
        else:
            groups.append(_Group(Evidence(sample, matcher.snapshot), {frame_index: sample}))
    return groups
