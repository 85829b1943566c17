"""`mien evaluate`: measures accuracy on labeled images, without a server."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_engine_parameter_option
from mien.cli.commands.liveness import add_frame_options, evaluate_liveness, find_frame_directories
from mien.cli.output import open_progress_bar, print_line
from mien.datasets.private_files import open_private_file
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.evaluation.dataset import Dataset


def add_commands(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="measure accuracy on labeled images",
        description="Enroll each person's first image, use the rest as probes, and write a report. Needs no server. "
        "On directories named bona_fide and attack, report the liveness check's APCER and BPCER instead.",
    )
    parser.add_argument(
        "directory",
        metavar="DIRECTORY",
        nargs="?",
        type=Path,
        help="one subdirectory of images per person, or the root of the CSV paths (default: the CSV's directory)",
    )
    parser.add_argument("--enrolled", type=int, metavar="N", help="images to enroll per person (default: 1)")
    parser.add_argument("--cropped", action="store_true", help="the images are upright face crops: skip detection")
    parser.add_argument(
        "--gallery",
        type=Path,
        metavar="SOURCE",
        help="images to enroll: a directory of person directories, or a CSV of image, person and optional eyes",
    )
    parser.add_argument("--probes", type=Path, metavar="SOURCE", help="probe images, in either form")
    parser.add_argument(
        "--target-fpir", type=float, metavar="RATE", help="the collection's target (default: a new collection's, 0.01)"
    )
    parser.add_argument(
        "--groups", type=Path, metavar="CSV", help="person and attribute columns: adds error rates for each group"
    )
    parser.add_argument(
        "--engine",
        action="extend",
        type=lambda engine_names: engine_names.split(","),
        metavar="NAME",
        help="mslbp (default), mslbp-paper, 1dlbp or neural; repeat it to compare engines",
    )
    parser.add_argument(
        "--protocol",
        action="append",
        choices=["starter", "gallery", "paper", "disjoint"],
        help="the training set: none (default, if it has a starter model), the enrolled images, "
        "the images that are scored, or other people; repeat it to compare protocols",
    )
    add_engine_parameter_option(parser)
    parser.add_argument("--study", action="store_true", help="add the ablation study of mslbp-paper")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("mien-report"),
        metavar="DIRECTORY",
        help="where to write report.html and report.json (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print the JSON report in place of the table")
    add_frame_options(parser)
    parser.add_argument("--liveness-threshold", type=float, metavar="SCORE", help="for APCER and BPCER (default: 0.5)")
    parser.set_defaults(handler=_run_evaluation)


def _run_evaluation(args: argparse.Namespace) -> int:
    if frame_directories := find_frame_directories(args):
        return evaluate_liveness(args, frame_directories)
    from mien.cli.evaluation_summary import print_summary
    from mien.engines.registry import DEFAULT_ENGINE, create_engines
    from mien.evaluation.groups import load_attributes
    from mien.evaluation.plan import build_plan
    from mien.evaluation.report import render_html, render_json
    from mien.evaluation.runner import run_evaluation
    from mien.evaluation.scoring import ServiceOptions
    from mien.settings import load_settings
    from mien.vision import FaceExtractor

    dataset, settings = _load_dataset(args), load_settings()
    people = {image.person for image in dataset.gallery + dataset.probes}
    attributes = load_attributes(args.groups, people) if args.groups else {}
    engine_names, protocols = args.engine or [DEFAULT_ENGINE], args.protocol or ["starter"]
    options = ServiceOptions(create_engines(settings), _validate_target_fpir(args.target_fpir), attributes)
    plan = build_plan(options.engines, engine_names, protocols, dict(args.set or []), includes_study=args.study)
    extractor = FaceExtractor(settings.detector, settings.model_dir)
    args.out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_progress_bar() as report_progress:
        evaluation = run_evaluation(dataset, extractor, plan, options, report_progress, is_cropped=args.cropped)
    document = render_json(evaluation.report)
    for name, text in (("report.json", document + "\n"), ("report.html", render_html(evaluation))):
        with open_private_file(args.out / name) as file:
            file.write(text)
    if args.json:
        print(document)
    else:
        print_summary(evaluation.report)
        print_line(f"Wrote {args.out / 'report.html'} and {args.out / 'report.json'}.")
    return 0


def _load_dataset(args: argparse.Namespace) -> Dataset:
    from mien.evaluation.dataset import load_directory_dataset, load_split_dataset

    if args.directory and not args.directory.is_dir():
        raise InvalidRequest(f"{args.directory} is not a directory.")
    if args.gallery or args.probes:
        if not (args.gallery and args.probes) or args.enrolled is not None:
            raise InvalidRequest("Give --gallery and --probes together, and without --enrolled.")
        paths = (_resolve_source(args.directory, path) for path in (args.gallery, args.probes))
        return load_split_dataset(args.directory, *paths)
    if args.directory is None:
        raise InvalidRequest("Give a directory with one subdirectory per person, or --gallery and --probes.")
    if args.enrolled is not None and args.enrolled < 1:
        raise InvalidRequest(f"--enrolled is {args.enrolled}, expected at least 1.")
    return load_directory_dataset(args.directory, args.enrolled or 1)


def _resolve_source(directory: Path | None, path: Path) -> Path:
    """Return `path`, or the same path inside `directory` if only that exists."""
    return directory / path if directory and not path.exists() and (directory / path).exists() else path


def _validate_target_fpir(target_fpir: float | None) -> float:
    """Return `target_fpir` if a collection would accept it, or a new collection's default for None."""
    from pydantic import ValidationError

    from mien.schemas import NewCollection

    options = {} if target_fpir is None else {"target_fpir": target_fpir}
    try:
        return NewCollection.model_validate({"name": "evaluation", **options}).target_fpir
    except ValidationError as error:
        raise InvalidRequest(f"--target-fpir is {target_fpir:g}. {error.errors()[0]['msg']}.") from None
