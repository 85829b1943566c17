"""Passphrase encryption of archives in the age format (age-encryption.org/v1). The passphrase stays on the client.

pyrage has no streaming interface for passphrases, so the archive is held in memory, never in a plaintext file.
"""

import io
from collections.abc import Buffer
from typing import IO

from mien.errors import DamagedArchive, InvalidRequest

_MAX_ARCHIVE_BYTES = 2**30
_MAX_ENCRYPTED_BYTES = _MAX_ARCHIVE_BYTES + 2**20  # age adds 16 bytes to each 64 KiB.
_AGE_PREFIXES = (b"age-encryption.org/", b"-----BEGIN AGE")


class ArchiveBuffer(io.BytesIO):
    def write(self, data: Buffer, /) -> int:
        _check_size(self.tell() + memoryview(data).nbytes, _MAX_ARCHIVE_BYTES)
        return super().write(data)


def validate_passphrase(passphrase: str) -> None:
    if not passphrase:
        raise InvalidRequest("The passphrase is empty.")


def write_encrypted(archive: ArchiveBuffer, passphrase: str, file: IO[bytes]) -> None:
    import pyrage

    file.write(pyrage.passphrase.encrypt(archive.getvalue(), passphrase))


def open_plaintext(file: io.BufferedReader, passphrase: str | None) -> IO[bytes]:
    """Return `file` itself unless it is encrypted."""
    if not file.peek().startswith(_AGE_PREFIXES):
        return file
    if passphrase is None:
        raise InvalidRequest(
            "The archive is encrypted. Give `passphrase`, or to the command --decrypt or --passphrase-file."
        )
    import pyrage

    data = file.read(_MAX_ENCRYPTED_BYTES + 1)
    _check_size(len(data), _MAX_ENCRYPTED_BYTES)
    try:
        return io.BytesIO(pyrage.passphrase.decrypt(data, passphrase))
    except pyrage.DecryptError as error:
        raise DamagedArchive(f"The passphrase is wrong, or the archive is damaged ({error}).") from None


def _check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InvalidRequest(
            "The archive is over 1 GiB, the limit for a passphrase. Stream it through the age command: "
            "`mien export - | age --passphrase -o FILE`, and `age --decrypt FILE | mien restore -`."
        )
