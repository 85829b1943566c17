"""Finds the people who are enrolled but no longer in the source, for `--sync`."""

from collections.abc import Sequence

from mien.client import Client
from mien.errors import InvalidRequest
from mien.import_plan.entries import NOT_IN_ROSTER, compute_id_key
from mien.importer.entries import Entry


def list_departed_people(client: Client, entries: Sequence[Entry]) -> list[str]:
    """A row keeps its person even if its image is missing, or if a spreadsheet has dropped the id's leading zeros."""
    if unreadable := next((entry for entry in entries if entry.error and entry.error.code == "no_person"), None):
        raise InvalidRequest(
            f"--sync could erase someone who is still listed, because {unreadable.file} has no usable id. "
            f"{unreadable.error and unreadable.error.reason}"
        )
    listed_keys = {compute_id_key(entry.person) for entry in entries if entry.error != NOT_IN_ROSTER}
    return [item.person for item in client.people() if compute_id_key(item.person.strip()) not in listed_keys]
