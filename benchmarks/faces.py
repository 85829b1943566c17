"""Labeled face datasets, enrollment over HTTP, and Markdown table output."""

import argparse
from collections import Counter
from pathlib import Path

from tests.support.servers import CollectionClient

Dataset = dict[str, list[Path]]


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "faces",
        type=Path,
        help="contains london, orl, yaleb, meds, lfw-train and lfw-test, with one directory per person",
    )
    parser.add_argument("--models", type=Path, help="contains YuNet, SFace and mobilefacenet.onnx")
    return parser


def read_dataset(directory: Path) -> Dataset:
    return {person.name: sorted(person.iterdir()) for person in sorted(directory.iterdir())}


def try_enroll(collection: CollectionClient, person: str, photo: Path | bytes, **form: object) -> bool:
    """Enroll the most central face of `photo`, and return whether the server accepted it."""
    response = collection.post_image("enroll", photo, person=person, pick="central", **form)
    assert response.status_code in (200, 201, 409, 422), response.text
    return bool(response.is_success)


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table, unbuffered."""
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_rows(*rows: list[object]) -> None:
    for cells in rows:
        print_row(*cells)


def print_header(*column_names: str) -> None:
    print()
    print_rows(list(column_names), ["---"] * len(column_names))


def print_outcomes(name: str, outcomes: list[str], counted: str) -> None:
    """Print how many of `outcomes` are `counted`, and a count of each other one."""
    counts = Counter(outcomes)
    count = counts.pop(counted, 0)
    others = ", ".join(f"{number} {outcome}" for outcome, number in counts.most_common())
    print_row(name, f"{count} of {len(outcomes)} ({count / len(outcomes):.2%})", others)
