"""`mien serve` and `mien compile`."""

import argparse
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers

if TYPE_CHECKING:
    from mien.settings import Settings

_SHUTDOWN_TIMEOUT_SECONDS = 25  # For the requests in progress.
_ENCRYPTION_NOTES = {
    "off": "off (set MIEN_ENCRYPTION_KEY to turn it on)",
    "converting": "on (converting the existing data in the background)",
    "on": "on",
}


def add_commands(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("serve", help="migrate the database, then serve")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    parser.add_argument("--workers", type=int, default=1, help="processes; use one a core for the most throughput")
    parser.set_defaults(handler=_run_server)
    parser = subparsers.add_parser(
        "compile", help="compile the kernels into the cache, so that the first start is fast"
    )
    parser.set_defaults(handler=_compile_kernels)


def _compile_kernels(_: argparse.Namespace) -> int:
    from mien.engines.neural.presets import is_network_present
    from mien.engines.registry import DEFAULT_ENGINE, create_engines
    from mien.observability.logging import configure_logging
    from mien.server.warm_up import warm_up_kernels
    from mien.settings import load_settings
    from mien.vision import FaceExtractor

    configure_logging()
    settings = load_settings()
    engines = create_engines(settings)
    warm_up_kernels(FaceExtractor(settings.detector, settings.model_dir), engines[DEFAULT_ENGINE])
    if is_network_present(settings.neural_model, settings.model_dir):
        engines["neural"].load_starter_model()
    return 0


def _run_server(args: argparse.Namespace) -> int:
    import uvicorn

    from mien.errors import InvalidRequest
    from mien.schemas.tracks import FRAME_BYTES
    from mien.settings import load_settings

    if not 0 < args.port < 65536 or args.workers < 1:
        raise InvalidRequest("--port is from 1 to 65535, and --workers is at least 1.")
    settings = load_settings()
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    _limit_blas_threads()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(args.host, args.host)
    url = f"http://[{host}]:{args.port}" if ":" in host else f"http://{host}:{args.port}"
    # A start that is bound to fail must fail now, in words, and not point the commands at a stranger's port.
    socket.create_server((args.host, args.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    encryption = _ENCRYPTION_NOTES[_migrate_database(settings)]
    settings.url_file.write_text(url)
    key = "as set in MIEN_ADMIN_KEY" if settings.admin_key else f"in {settings.key_file}"
    print(f"Mien: {url} (API docs at /docs)\nData: {settings.data_dir}\nKey:  {key}", file=sys.stderr)
    print(f"Encryption at rest: {encryption}", file=sys.stderr, flush=True)

    with ExitStack() as stack:
        if args.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="mien-"))
        uvicorn.run(
            "mien.server.container:create_worker_app",
            factory=True,
            host=args.host,
            port=args.port,
            workers=args.workers,
            ws="websockets-sansio",
            ws_max_size=FRAME_BYTES,
            ws_per_message_deflate=False,  # Frames are JPEGs.
            log_config=None,
            access_log=False,  # Its lines hold paths, and paths hold people's ids.
            proxy_headers=False,  # Nothing here reads the address of a caller.
            server_header=False,
            timeout_keep_alive=75,  # Longer than clients' and proxies', so that they never reuse a closing connection.
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
            timeout_worker_healthcheck=60,
        )
    return 0


def _migrate_database(settings: Settings) -> str:
    """Return the status of encryption."""
    from mien.services.keys import load_admin_secret
    from mien.store.database import Database
    from mien.store.encryption_setup import get_status
    from mien.store.migrate import migrate_database

    load_admin_secret(settings)
    database = Database(settings)
    migrate_database(database)
    status = get_status(database)
    database.engine.dispose()
    return status


def _limit_blas_threads() -> None:
    """Concurrent requests use one core each. The libraries read these variables when they are imported."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
