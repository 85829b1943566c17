"""`mien liveness calibrate` and `reset`, and the liveness mode of `mien evaluate`."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command
from mien.cli.output import open_progress_bar, print_json, print_line, print_table
from mien.datasets.private_files import open_private_file
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client
    from mien.evaluation.liveness import ErrorRate, ErrorRates, LabeledFrame


def add_commands(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("liveness", help="fit the passive liveness check to a camera")
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    summary = "set a collection's liveness threshold from labeled frames, which are scored on this machine"
    parser = add_client_command(subcommands, "calibrate", _calibrate_collection, summary)
    parser.add_argument("directory", metavar="DIRECTORY", nargs="?", type=Path, help="contains bona_fide and attack")
    add_frame_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="report the rates, and change nothing")
    add_client_command(subcommands, "reset", _reset_collection, "restore the default liveness threshold")


def add_frame_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bona-fide", type=Path, metavar="DIRECTORY", help="camera frames of live people")
    parser.add_argument(
        "--attacks", type=Path, metavar="DIRECTORY", help="frames of prints and screens; each subdirectory is a species"
    )


def find_frame_directories(args: argparse.Namespace) -> tuple[Path, Path] | None:
    """Return the bona fide and the attack directory, from the options or else from the layout of `directory`."""
    if args.bona_fide or args.attacks:
        if args.directory or not (args.bona_fide and args.attacks):
            raise InvalidRequest("Give --bona-fide and --attacks together, and without another directory.")
        return args.bona_fide, args.attacks
    if args.directory and (args.directory / "bona_fide").is_dir():
        attacks = (path for name in ("attack", "attacks") if (path := args.directory / name).is_dir())
        return next(((args.directory / "bona_fide", path) for path in attacks), None)
    return None


def evaluate_liveness(args: argparse.Namespace, directories: tuple[Path, Path]) -> int:
    from pydantic_core import to_json

    from mien.evaluation.liveness import compute_error_rates
    from mien.vision.liveness.passive import LivenessPolicy

    policy = LivenessPolicy() if args.liveness_threshold is None else LivenessPolicy(args.liveness_threshold)
    if not 0 < policy.threshold <= 1:
        raise InvalidRequest(f"--liveness-threshold is {policy.threshold:g}, expected over 0 and at most 1.")
    bona_fide, attacks = _acquire_frames(directories)
    rates = compute_error_rates(bona_fide, attacks, policy)
    report = {"threshold": policy.threshold, **vars(rates)}
    args.out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_private_file(path := args.out / "liveness.json") as file:
        file.write(to_json(report, indent=2).decode() + "\n")
    if args.json:
        print_json(report)
    else:
        _print_rates({f"threshold {policy.threshold:g}": rates})
        print_line(f"Wrote {path}.")
    return 0


def _calibrate_collection(client: Client, args: argparse.Namespace) -> None:
    from mien.evaluation.liveness import calibrate_liveness
    from mien.vision.liveness.passive import LivenessPolicy

    if (directories := find_frame_directories(args)) is None:
        raise InvalidRequest("Give a directory that contains bona_fide and attack, or --bona-fide and --attacks.")
    collection = client.get_collection()
    current_policy = LivenessPolicy(collection.liveness_threshold, collection.liveness_classifier)
    calibration = calibrate_liveness(*_acquire_frames(directories), current_policy)
    threshold, classifier = calibration.policy
    if not args.dry_run:
        client.change_collection(liveness_threshold=threshold, liveness_classifier=classifier)
    if args.json:
        print_json({"threshold": threshold, "method": calibration.method, "rates": calibration.rates})
        return
    _print_rates(calibration.rates)
    print_line(
        "The fitted rates are held out, by cross-validation. They hold only for these people, attacks and light."
    )
    print_line(
        f"{'Would set' if args.dry_run else 'Set'} {collection.name} to the {calibration.method}: {threshold:g}."
    )
    if not collection.require_liveness:
        print_line(f"To check every probe, run `mien collections set {collection.name} --require-liveness`.")


def _reset_collection(client: Client, args: argparse.Namespace) -> None:
    from mien.schemas.liveness import DEFAULT_LIVENESS_THRESHOLD

    collection = client.change_collection(liveness_threshold=DEFAULT_LIVENESS_THRESHOLD, liveness_classifier=None)
    if args.json:
        print_json(collection)
    else:
        print_line(f"Set the liveness threshold of {collection.name} to {collection.liveness_threshold:g}.")


def _acquire_frames(directories: tuple[Path, Path]) -> tuple[list[LabeledFrame], list[LabeledFrame]]:
    from mien.evaluation.liveness import acquire_frames
    from mien.settings import load_settings
    from mien.vision import FaceExtractor
    from mien.vision.liveness.passive import LivenessDetector, LivenessPolicy

    settings = load_settings()
    extractor = FaceExtractor(settings.detector, settings.model_dir)
    detector = LivenessDetector(settings.liveness_model, settings.model_dir, extractor.locate_square)
    check = detector.create_check(LivenessPolicy())
    with open_progress_bar() as report_progress:
        bona_fide, attacks = (acquire_frames(extractor, check, [each], report_progress) for each in directories)
    return bona_fide, attacks


def _print_rates(rates_by_method: Mapping[str, ErrorRates]) -> None:
    rows = []
    for method, rates in rates_by_method.items():
        rows.append((method, _format_rate(rates.apcer), _format_rate(rates.bpcer)))
        if len(rates.apcer_by_species) > 1:
            rows += [(f"  {name}", _format_rate(rate), "") for name, rate in rates.apcer_by_species.items()]
    print_table(("", "APCER (attacks accepted)", "BPCER (bona fide rejected)"), rows)
    if unscored := next(iter(rates_by_method.values())).unscored:
        print_line("Refused without a score: " + ", ".join(f"{count} {reason}" for reason, count in unscored.items()))


def _format_rate(rate: ErrorRate) -> str:
    lower, upper = rate.interval or (0, 1)
    return f"{rate.rate:.1%} ({rate.error_count} of {rate.frame_count}; 95%: {lower:.0%} to {upper:.0%})"
