"""Camera streams."""

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import Cursor, Limit
from mien.schemas import Page
from mien.schemas.fields import CollectionName
from mien.schemas.streams import NewStream, Stream, StreamChange, StreamName

router = create_router("admin", "/v1/admin/collections/{collection}/streams", "streams")


@router.get("")
def list_streams(
    services: ServicesDependency, collection: CollectionName, cursor: Cursor = None, limit: Limit = 100
) -> Page[Stream]:
    return services.streams.list_streams(collection, cursor, limit)


@router.post("", status_code=201)
def create_stream(services: ServicesDependency, key: CurrentKey, collection: CollectionName, body: NewStream) -> Stream:
    """Watch a camera, and record an event for each visit. The service connects within a few seconds."""
    return services.streams.create_stream(key, collection, body)


@router.get("/{stream}")
def get_stream(services: ServicesDependency, collection: CollectionName, stream: StreamName) -> Stream:
    return services.streams.get_stream(collection, stream)


@router.patch("/{stream}")
def change_stream(
    services: ServicesDependency, key: CurrentKey, collection: CollectionName, stream: StreamName, body: StreamChange
) -> Stream:
    """Any change reconnects at once."""
    return services.streams.change_stream(key, collection, stream, body)


@router.delete("/{stream}", status_code=204)
def delete_stream(
    services: ServicesDependency, key: CurrentKey, collection: CollectionName, stream: StreamName
) -> None:
    """The stream's events stay."""
    services.streams.delete_stream(key, collection, stream)
