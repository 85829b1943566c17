"""Waits on the terminal: for a confirmation, or for a job with a progress bar."""

import argparse
import sys
from typing import TYPE_CHECKING

from mien.cli.output import escape_text, open_progress_bar, print_warning
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Job

_JOB_POLL_RETRIES = 12  # A job survives a restart of the service, so polling must too.


def require_confirmation(args: argparse.Namespace, question: str) -> None:
    """Raise InvalidRequest unless `--yes` was given or the user confirms."""
    if args.yes:
        return
    if not sys.stdin.isatty():
        raise InvalidRequest(f"{question} This cannot be undone: add --yes.")
    print(escape_text(f"{question} This cannot be undone. [y/N] "), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidRequest("Nothing was changed.")


def wait_for_job(client: Client, job: Job) -> Job:
    client.retries = _JOB_POLL_RETRIES
    try:
        with open_progress_bar() as update_progress:
            return client.wait(
                job, progress=lambda latest: update_progress(latest.step or latest.state, latest.progress)
            )
    except KeyboardInterrupt:
        print_warning(f"Job {job.id} continues to run in the service.")
        raise
