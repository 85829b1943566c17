"""Liveness and readiness of this process."""

from importlib.metadata import version

from mien.errors import Unavailable
from mien.gallery.registry import GalleryRegistry
from mien.schemas import Health
from mien.schemas.common import Encryption
from mien.store import encryption_setup
from mien.store.database import Database

VERSION = version("mien")


class HealthService:
    def __init__(self, database: Database, galleries: GalleryRegistry, detector_name: str) -> None:
        self._database = database
        self._galleries = galleries
        self._detector_name = detector_name

    def check_liveness(self) -> Health:
        return Health(status="live", detector=self._detector_name, version=VERSION)

    def get_encryption(self) -> Encryption:
        return Encryption(status=encryption_setup.get_status(self._database))

    def check_readiness(self) -> Health:
        """Raise Unavailable until the collections have loaded, and while the database does not answer."""
        if not self._galleries.initial_load_finished.is_set():
            raise Unavailable("The collections are still loading.")
        self._database.check_connection()
        return Health(status="ready", detector=self._detector_name, version=VERSION)
