"""`mien retrain` and `mien models`."""

import argparse
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_command_group, add_engine_parameter_option
from mien.cli.interaction import wait_for_job
from mien.cli.output import format_count, format_timestamp, print_json, print_line, print_table
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Job, ModelRecord


def add_commands(subparsers: Subparsers) -> None:
    parser = add_client_command(
        subparsers, "retrain", _retrain_model, "retrain the model on the gallery, or change the engine"
    )
    parser.add_argument(
        "--engine", metavar="NAME", help="mslbp, mslbp-paper, 1dlbp or neural (default: the active one)"
    )
    parser.add_argument("--force", action="store_true", help="activate the new model even if it is less accurate")
    parser.add_argument("--starter", action="store_true", help="skip training and activate the starter model")
    add_engine_parameter_option(parser)
    parser.add_argument("--no-wait", action="store_true", help="print the job id and exit while the job runs")

    subcommands, _ = add_command_group(subparsers, "models", _list_models, "list models, and roll back to one")
    add_client_command(subcommands, "activate", _activate_model, "activate a retained model").add_argument(
        "model", type=int, metavar="ID"
    )
    add_client_command(subcommands, "delete", _delete_model, "delete an inactive model").add_argument(
        "model", type=int, metavar="ID"
    )


def _retrain_model(client: Client, args: argparse.Namespace) -> None:
    parameters = dict(args.set or [])
    if reserved_names := parameters.keys() & {"engine", "force", "starter"}:
        raise InvalidRequest(f"{min(reserved_names)} is not an engine parameter. See `mien retrain --help`.")
    job = client.retrain(args.engine, force=args.force, starter=args.starter, **parameters)
    if args.no_wait:
        print_json(job) if args.json else print_line(job.id)
    else:
        _print_job_result(wait_for_job(client, job), args)


def _activate_model(client: Client, args: argparse.Namespace) -> None:
    _print_job_result(wait_for_job(client, client.activate(args.model)), args)


def _delete_model(client: Client, args: argparse.Namespace) -> None:
    client.delete_model(args.model)
    if args.json:
        print_json({"deleted": args.model})
    else:
        print_line(f"Deleted model {args.model}.")


def _list_models(client: Client, args: argparse.Namespace) -> None:
    def build_row(model: ModelRecord) -> tuple[object, ...]:
        state = ("active" if model.active else "inactive") + (", to be replaced" if model.holds_erased else "")
        rank1 = model.comparison and f"{model.comparison.new.rank1:.1%}"
        return model.id, model.engine, state, model.fitted_faces, rank1, format_timestamp(model.created_at)

    models = list(client.models())
    if args.json:
        print_json(models)
    else:
        print_table(("Model", "Engine", "State", "Training faces", "Rank-1", "Created"), map(build_row, models))


def _print_job_result(job: Job, args: argparse.Namespace) -> None:
    from mien.schemas import ModelSwitch

    if args.json:
        print_json(job)
        return
    result = job.result
    assert isinstance(result, ModelSwitch)
    if job.kind == "retrain" and (comparison := result.comparison):
        synthetic_note = (
            f", {comparison.synthetic_probes} of them augmented copies" if comparison.synthetic_probes else ""
        )
        people = format_count(comparison.people, "person", "people")
        print_line(
            f"Compared on {format_count(comparison.probes, 'probe')} of {people} "
            f"held out from training{synthetic_note}:"
        )
        scores = [(f"{comparison.active.model} (before)", comparison.active)] if comparison.active else []
        scores.append((f"{result.model} (new)", comparison.new))
        print_table(
            ("Model", "Rank-1", "Separation"),
            ((label, f"{score.rank1:.1%}", f"{score.separation:.2f}") for label, score in scores),
        )
    print_line(
        f"Model {result.model} ({result.engine}) is {'now active' if result.activated else 'inactive'}. {result.reason}"
    )
    if not result.activated:
        collection_option = f" -c {job.collection}" if args.collection else ""
        print_line(f"To activate it anyway: mien models activate {result.model}{collection_option}")
