"""The MIEN_* environment variables, and the paths in the data directory."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import (
    AnyUrl,
    BeforeValidator,
    ByteSize,
    Field,
    HttpUrl,
    Secret,
    SecretStr,
    UrlConstraints,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mien.errors import InvalidRequest, format_validation_errors

ENCRYPTION_KEY_BYTES = 32
_MAX_KEY_FILE_BYTES = 1024
_ORIGIN_PATTERN = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://[^/?#@*\s]+/?")


def _parse_origins(value: str | Iterable[str]) -> list[str]:
    """Return each origin as a browser sends it: in lower case and Punycode, with no default port or trailing slash."""
    origins = [origin.strip() for origin in (value.split(",") if isinstance(value, str) else value)]
    return [origin if origin == "*" else _normalize_origin(origin) for origin in origins if origin]


def _normalize_origin(origin: str) -> str:
    if not (match := _ORIGIN_PATTERN.fullmatch(origin)):
        raise ValueError("give origins such as https://kiosk.example.com:8443, without a path, separated by commas")
    # Hybrid apps have their own schemes, such as capacitor://localhost.
    is_http = match["scheme"].lower() in ("http", "https")
    return (str(HttpUrl(origin)) if is_http else origin.lower()).removesuffix("/")


MqttUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["mqtt", "mqtts"], host_required=True)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MIEN_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("mien", appauthor=False))
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    encryption_key: SecretStr | None = None
    encryption_key_file: Path | None = None
    model_dir: Path | None = None
    detector: Literal["auto", "yunet", "haar"] = "auto"
    neural_model: str = "sface"
    liveness_model: str = "minifasnet"
    index: Literal["memory", "pgvector", "ray"] = "memory"
    ray_address: str | None = None
    ray_shards: int = Field(3, ge=1, le=1000)
    gallery_memory: ByteSize = ByteSize(4 * 2**30)
    mqtt_url: Secret[MqttUrl] | None = None
    queue: int = Field(64, ge=1, le=1024)
    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_origins)] = ()
    refit_delay: float = Field(3600, ge=0, le=72_000)  # The cap leaves hours to finish within a day.

    # Where the commands find the service.
    url: str | None = None
    key: SecretStr | None = None

    @property
    def key_file(self) -> Path:
        """The admin key, when the service generated it."""
        return self.data_dir / "admin.key"

    @property
    def lock_file(self) -> Path:
        """Serializes SQLite's writers across processes, and the generation of `key_file`."""
        return self.data_dir / "mien.lock"

    def read_admin_key(self) -> str:
        """Return MIEN_ADMIN_KEY, or else what is in the key file."""
        text = self.admin_key.get_secret_value() if self.admin_key else self.key_file.read_text(encoding="utf-8-sig")
        return text.strip()

    def read_encryption_key(self) -> bytes | None:
        if self.encryption_key and self.encryption_key_file:
            raise InvalidRequest("Set only one of MIEN_ENCRYPTION_KEY and MIEN_ENCRYPTION_KEY_FILE.")
        if not self.encryption_key and not self.encryption_key_file:
            return None
        if self.index == "pgvector":
            raise InvalidRequest("MIEN_INDEX=pgvector needs plaintext templates, so it excludes MIEN_ENCRYPTION_KEY.")
        if self.encryption_key:
            return _decode_encryption_key(self.encryption_key.get_secret_value(), "MIEN_ENCRYPTION_KEY")
        assert self.encryption_key_file is not None
        return read_encryption_key_file(self.encryption_key_file)

    @property
    def url_file(self) -> Path:
        """The address of the service that last started on this data directory."""
        return self.data_dir / "server.url"


def read_encryption_key_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_KEY_FILE_BYTES)
    except OSError as error:
        raise InvalidRequest(f"The encryption key file cannot be read: {error.strerror}.") from None
    # Windows PowerShell redirects output as UTF-16.
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return _decode_encryption_key(data.decode(encoding, errors="replace"), f"The encryption key in {path}")


def _decode_encryption_key(text: str, source: str) -> bytes:
    try:
        key = base64.b64decode(text.strip(), altchars=b"-_" if "-" in text or "_" in text else None, validate=True)
    except ValueError:
        key = b""
    if len(key) != ENCRYPTION_KEY_BYTES:
        raise InvalidRequest(
            f"{source} must be {ENCRYPTION_KEY_BYTES} bytes in base64. `mien encryption generate-key` makes one."
        )
    return key


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        named = ({**fault, "loc": [f"MIEN_{fault['loc'][0]}".upper()]} for fault in error.errors())
        raise InvalidRequest(format_validation_errors(named)) from None
