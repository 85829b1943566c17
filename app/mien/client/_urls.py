"""Validates the service's base URL."""

from ipaddress import ip_address

import httpx

from mien.errors import InvalidRequest

_MAX_PORT = 65535


def parse_service_url(url: str) -> httpx.URL:
    """Return `url` without its fragment. Raise InvalidRequest unless it is an HTTP(S) URL without a query."""
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL, UnicodeError:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > _MAX_PORT or parsed.query:
        # The value is omitted, since a URL can contain a password.
        raise InvalidRequest("The service URL must be absolute and have no query, such as http://127.0.0.1:8000.")
    return parsed.copy_with(fragment=None)


def is_loopback_url(url: httpx.URL) -> bool:
    try:
        address = ip_address(url.host)
    except ValueError:
        return url.host == "localhost"
    return address.is_loopback or address.is_unspecified
