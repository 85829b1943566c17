"""Error rates with default settings, as means over random galleries of one photo per person, over HTTP.

A refused enrollment or probe counts as a miss. Every directory `london-NAME` beside `london` is a degraded copy of it.
"""

import math
import random
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks import faces
from tests.support.servers import CollectionClient, Server

_PUBLISHED_ENGINES = ("mslbp-paper", "1dlbp")
_SMALL_SIZES, _STUDIO_SIZES = (1, 2, 7, 20), (1, 2, 7, 20, 80)
_DISTRACTOR_COUNT = 400
_MIN_RETRAINING_GALLERY_SIZE = 4
_MIN_GALLERY_COUNT = 4
_MIN_PROBES_PER_GALLERY = 10
_SIDE_LIGHT_PHOTO, _SIDE_LIGHT_AZIMUTHS = "A+070E+00", range(60, 86)


@dataclass(frozen=True)
class Scenario:
    name: str
    sizes: tuple[int, ...]
    references: dict[str, Path]
    probes: faces.Dataset
    cropped: bool = False
    first_references: dict[str, Path] = field(default_factory=dict)  # They replace the first person's reference.
    distractors: list[Path] = field(default_factory=list)


@dataclass
class Outcomes:
    """Whether each attempt was accepted."""

    non_mated: list[bool] = field(default_factory=list)
    mated: list[bool] = field(default_factory=list)
    verified_non_mated: list[bool] = field(default_factory=list)


def split_dataset(directory: Path, sizes: tuple[int, ...]) -> Scenario:
    """Enroll each person's first photo, and search with the rest. A person with one photo is only a stranger."""
    dataset = faces.read_dataset(directory)
    references = {person: photos[0] for person, photos in dataset.items()}
    return Scenario(
        directory.name, sizes, references, {person: photos[1:] or photos for person, photos in dataset.items()}
    )


def build_scenarios(root: Path) -> Iterator[Scenario]:
    yield (london := split_dataset(root / "london", _STUDIO_SIZES))
    yield split_dataset(root / "orl", _SMALL_SIZES)
    yield split_dataset(root / "meds", (*_STUDIO_SIZES, 200))
    yield (news := split_dataset(root / "lfw-test", (*_STUDIO_SIZES, 400)))
    distractors = list(news.references.values())[:_DISTRACTOR_COUNT]
    yield replace(london, name="london among 400", sizes=(5, 35), distractors=distractors)
    yale = faces.read_dataset(root / "yaleb")
    references = {person: photo for person in yale for photo in yale[person] if photo.stem == _SIDE_LIGHT_PHOTO}
    probes = {
        person: [
            photo for photo in yale[person] if int(photo.stem[-8:-4]) in _SIDE_LIGHT_AZIMUTHS and photo != reference
        ]
        for person, reference in references.items()
    }
    yield Scenario("yaleb side light", (1, 2, 7), references, probes, cropped=True)
    for directory in sorted(root.glob("london-*/")):
        degraded = split_dataset(directory, _STUDIO_SIZES)
        yield replace(degraded, name=f"{degraded.name} probes", references=london.references)
        yield replace(degraded, name=f"{degraded.name} all")
        yield replace(
            degraded,
            name=f"{degraded.name} one",
            sizes=(5,),
            references=london.references,
            first_references=degraded.references,
        )


def enroll_gallery(collection: CollectionClient, scenario: Scenario, people: list[str]) -> list[str]:
    """Return the people whom the server accepted."""
    for photo in scenario.distractors:
        faces.try_enroll(collection, f"other-{photo.parent.name}", photo)
    references = scenario.references | {people[0]: (scenario.first_references or scenario.references)[people[0]]}
    return [
        person
        for person in people
        if faces.try_enroll(collection, person, references[person], cropped=scenario.cropped)
    ]


def search_gallery(
    collection: CollectionClient,
    scenario: Scenario,
    people: list[str],
    probe_count: int,
    rng: random.Random,
    outcomes: Outcomes,
) -> None:
    def get_match(photo: Path) -> str | None:
        found_faces = collection.identify(photo, top_k=1, cropped=scenario.cropped)["faces"]
        return found_faces[0]["match"] if found_faces else None

    probes = [(person, photo) for person, photos in scenario.probes.items() for photo in photos]
    rng.shuffle(probes)
    mated = [(person, photo) for person, photo in probes if person in people and photo != scenario.references[person]]
    outcomes.mated += [get_match(photo) == person for person, photo in mated[:probe_count]]
    for photo in [photo for person, photo in probes if person not in people][:probe_count]:
        outcomes.non_mated.append(get_match(photo) is not None)
        person = people[0] if scenario.first_references else rng.choice(people)
        response = collection.post_image("verify", photo, person=person, cropped=scenario.cropped)
        outcomes.verified_non_mated.append(response.is_success and response.json()["match"])


def measure_scenario(
    server: Server, scenario: Scenario, size: int, engine: str, retrains: bool, search_count: int
) -> Outcomes:
    rng, outcomes = random.Random(f"{scenario.name} {size}"), Outcomes()
    probe_count = max(_MIN_PROBES_PER_GALLERY, size + len(scenario.distractors))
    for _ in range(max(_MIN_GALLERY_COUNT, math.ceil(search_count / probe_count))):
        collection = server.create_collection(engine="mslbp" if engine in _PUBLISHED_ENGINES else engine)
        people = rng.sample(list(scenario.references), size)
        # With nobody enrolled, nobody can be matched, and the mated probes are misses.
        if len(enroll_gallery(collection, scenario, people)) >= _MIN_RETRAINING_GALLERY_SIZE and retrains:
            assert collection.run_job("retrain", engine=engine, force=True)["state"] == "succeeded"
        search_gallery(collection, scenario, people, probe_count, rng, outcomes)
        server.http.delete(f"{collection.path}?confirm={collection.name}").raise_for_status()
    return outcomes


def format_count(is_accepted: list[bool]) -> str:
    return f"{100 * sum(is_accepted) / max(len(is_accepted), 1):.2f} ({sum(is_accepted)}/{len(is_accepted)})"


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--engine", default="mslbp", choices=["mslbp", "neural", *_PUBLISHED_ENGINES])
    parser.add_argument("--neural-model", default="sface")
    parser.add_argument("--detector", default="yunet")
    parser.add_argument("--retrain", action="store_true", help="fit the engine on each gallery")
    parser.add_argument("--searches", type=int, default=500, help="about this many non-mated ones for each row")
    parser.add_argument("--only", default="", help="a regular expression for the scenario's name and size")
    arguments = parser.parse_args()
    settings = {"detector": arguments.detector, "model_dir": arguments.models, "neural_model": arguments.neural_model}
    retrains = arguments.retrain or arguments.engine in _PUBLISHED_ENGINES
    faces.print_header("Scenario", "People", "FPIR", "Matched", "Strangers verified")
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "data"), **settings) as server:
        for scenario in build_scenarios(arguments.faces):
            for size in scenario.sizes:
                if re.search(arguments.only, f"{scenario.name} {size}"):
                    outcomes = measure_scenario(server, scenario, size, arguments.engine, retrains, arguments.searches)
                    faces.print_row(scenario.name, size, *map(format_count, vars(outcomes).values()))


if __name__ == "__main__":
    main()
