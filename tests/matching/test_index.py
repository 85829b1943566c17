from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mien.matching.distance import Metric
from mien.matching.index import FlatIndex
from mien.matching.top_k import TemplateBatch, TopKResult


def build_template_batch(faces):
    person_ids, templates = [person for person, _ in faces.values()], [template for _, template in faces.values()]
    return TemplateBatch(
        np.array(list(faces), np.int64), np.array(person_ids, np.int64), np.uint8(templates).reshape(-1, 4)
    )


def compute_reference_ranking(faces, probe, k, excluded_id=None):
    best = {}
    for face, (person, template) in faces.items():
        entry = (int(np.abs(template - probe).sum()), face, person)
        if person != excluded_id:
            best[person] = min(best.get(person, entry), entry)
    return [(face, person, raw_distance) for raw_distance, face, person in sorted(best.values())[:k]]


@given(st.integers(0, 2**32), st.integers(1, 12), st.lists(st.tuples(*[st.integers(0, 150)] * 3), max_size=8))
def test_search_matches_a_reference_ranking_after_additions_removals_and_moves(seed, k, steps):
    rng = np.random.default_rng(seed)
    index, faces, next_face_id = FlatIndex(Metric.L1, 4), {}, 0
    index._max_chunk_rows = 100  # So that there are several chunks.
    for added_count, removed_count, moved_count in steps:
        shuffled = rng.permutation(list(faces)).tolist()
        removed, moved = shuffled[:removed_count], shuffled[removed_count : removed_count + moved_count // 10]
        added = {face: (int(rng.integers(40)), faces[face][1]) for face in moved}
        # Few distinct templates, so that ties are common.
        added |= {next_face_id + n: (int(rng.integers(40)), rng.integers(0, 5, 4)) for n in range(added_count)}
        next_face_id += added_count
        faces = {face: rest for face, rest in faces.items() if face not in removed} | added
        index.apply_changes(build_template_batch(added), removed + moved)

        probes = rng.integers(0, 5, (2, 4))
        result = index.search(np.uint8(probes), k)
        assert [result.get_neighbors(index) for index in range(2)] == [
            compute_reference_ranking(faces, probes[index], k) for index in range(2)
        ]


def test_search_matches_a_reference_ranking_when_partitioned_among_threads():
    rng = np.random.default_rng(0)
    templates, person_ids = rng.integers(0, 4, (70_001, 256), np.uint8), rng.integers(0, 50, 70_001)
    index = FlatIndex(Metric.L1, 256)
    index._max_chunk_rows = 30_000  # So that a chunk ends within a task.
    index.add_templates(TemplateBatch(np.arange(len(templates)), person_ids, templates))
    rows = [0, 35_000, 35_001, 70_000]
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda row: index.search(templates[[row, 1]], 20), rows))
    faces = dict(enumerate(zip(person_ids.tolist(), templates.astype(np.int16), strict=True)))
    assert [result.get_neighbors(0) for result in results] == [
        compute_reference_ranking(faces, templates[row], 20) for row in rows
    ]
    assert results[0].get_neighbors(1) == compute_reference_ranking(faces, templates[1], 20)


def test_top_k_omits_each_probes_excluded_person():
    rng = np.random.default_rng(0)
    faces = {face_id: (face_id % 5, rng.integers(0, 5, 4)) for face_id in range(30)}
    probes, excluded_ids = rng.integers(0, 5, (2, 4)), np.array([-1, 3])
    result = TopKResult(Metric.L1, np.uint8(probes), 5, excluded_ids)
    result.add_templates(build_template_batch(faces))
    assert [result.get_neighbors(index) for index in range(2)] == [
        compute_reference_ranking(faces, probes[index], 5, excluded_ids[index]) for index in range(2)
    ]


def test_load_adds_every_batch():
    index = FlatIndex(Metric.L1, 4)
    index.load(build_template_batch({face_id: (face_id + 10, [face_id] * 4)}) for face_id in (2, 1))
    assert index.search(np.zeros((1, 4), np.uint8), 5).get_neighbors(0) == [(1, 11, 4), (2, 12, 8)]
