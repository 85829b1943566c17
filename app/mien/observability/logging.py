"""Structured logs: one JSON object for each line, with no text that a caller sent."""

import json
import logging
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from mien.errors import MienError

log = logging.getLogger(__name__)

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_JSON_ENCODER = json.JSONEncoder(default=str)
_STDERR_LOCK = threading.RLock()


def write_log_entry(level: str, message: str, fields: Mapping[str, object]) -> None:
    """Write one line. A request's line comes here directly, since `logging` would triple its cost."""
    timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = _JSON_ENCODER.encode({"time": timestamp, "level": level, "message": message, **fields})
    with _STDERR_LOCK, suppress(OSError):  # A full disk must not fail the caller.
        sys.stderr.write(line + "\n")


class _RedactingJsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a person id or an API key. Its type and stack frames cannot.
            frames = traceback.extract_tb(error.__traceback__)
            fields["error"] = type(error).__name__
            fields["stack"] = " > ".join(f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames)
        try:
            write_log_entry(record.levelname.lower(), record.getMessage(), fields)
        except TypeError, ValueError:  # A library's malformed record must not fail its caller, or print its arguments.
            write_log_entry("error", "a log record could not be formatted", {"logger": record.name})


def configure_logging() -> None:
    logging.basicConfig(handlers=[_RedactingJsonHandler()], level=logging.WARNING, force=True)
    logging.getLogger("mien").setLevel(logging.INFO)
    logging.getLogger("PIL").setLevel(logging.CRITICAL)  # Pillow quotes the bytes that it could not parse.


@contextmanager
def isolate_errors(**log_fields: object) -> Iterator[None]:
    """Suppress an error in one unit of periodic work, which the next iteration retries. Log it if unexpected."""
    try:
        yield
    except MienError:
        pass  # A database outage, a concurrent delete, or a load whose failure is already reported.
    except Exception:
        log.exception("maintenance failed", extra=log_fields)
