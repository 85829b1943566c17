"""Terminal output. Ids and file names are untrusted, so control characters are always escaped."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

_PROGRESS_LOG_INTERVAL_SECONDS = 5
_ZERO_WIDTH_JOINERS = "\u200c\u200d"


def escape_text(value: object) -> str:
    """Format `value` and escape control characters, which could move the cursor or reorder a line."""
    text = "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() or char in _ZERO_WIDTH_JOINERS else ascii(char)[1:-1] for char in text)


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}"


def format_count(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def print_line(line: str) -> None:
    print(escape_text(line))


def print_warning(line: str) -> None:
    print(escape_text(line), file=sys.stderr)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are never truncated or wrapped, since a partial id could be another person's."""
    from rich.cells import cell_len

    lines = [[escape_text(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


@contextmanager
def open_progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a callback that takes a label and the completed fraction. Without a terminal, it logs periodic lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as progress:
        task, last_log_time = progress.add_task("", total=1), time.monotonic()

        def update_progress(label: str, fraction: float) -> None:
            nonlocal last_log_time
            progress.update(task, description=escape_text(label), completed=fraction)
            if progress.disable and time.monotonic() - last_log_time > _PROGRESS_LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                print_warning(f"{fraction:.0%} {label}")

        yield update_progress
