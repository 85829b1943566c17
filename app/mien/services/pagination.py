"""Cursor pagination. A cursor is the sort key of a page's last item, in URL-safe base64."""

import base64
from collections.abc import Callable, Sequence

from pydantic import TypeAdapter

from mien.errors import InvalidRequest
from mien.schemas import Page
from mien.schemas.fields import IntegerId, Text

_TEXT_ADAPTER, _INTEGER_ADAPTER = TypeAdapter[str](Text), TypeAdapter[int](IntegerId)


def parse_text_cursor(cursor: str | None) -> str:
    return _parse_cursor(cursor, _TEXT_ADAPTER) if cursor else ""


def parse_integer_cursor(cursor: str | None) -> int:
    return _parse_cursor(cursor, _INTEGER_ADAPTER) if cursor else 0


def build_page[Row, Item](
    rows: Sequence[Row], limit: int, get_sort_key: Callable[[Row], str | int], build_item: Callable[[Row], Item]
) -> Page[Item]:
    """`rows` holds up to `limit + 1` rows: the extra one shows that another page follows."""
    next_cursor = None
    if len(rows) > limit:
        next_cursor = base64.urlsafe_b64encode(str(get_sort_key(rows[limit - 1])).encode()).decode().rstrip("=")
    return Page(items=[build_item(row) for row in rows[:limit]], next_cursor=next_cursor)


def _parse_cursor[SortKey](cursor: str, adapter: TypeAdapter[SortKey]) -> SortKey:
    try:
        return adapter.validate_python(base64.urlsafe_b64decode(cursor + "==").decode())
    except ValueError:
        raise InvalidRequest("cursor: send the `next_cursor` of the previous page, unchanged.") from None
