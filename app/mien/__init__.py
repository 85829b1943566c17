"""Mien: a self-hosted face identification service."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mien.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> object:
    # A lazy import, so that `mien --help` does not load httpx and pydantic.
    if name not in __all__:
        raise AttributeError(f"module 'mien' has no attribute {name!r}")
    from mien import client

    return getattr(client, name)
