"""Collections."""

from typing import Annotated

from fastapi import Query

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import Cursor, Limit
from mien.schemas import Collection, CollectionChange, NewCollection, Page
from mien.schemas.fields import CollectionName, IntegerId

read_router = create_router("identify", "/v1/collections", "collections")
update_router = create_router("admin", "/v1/collections", "collections")
lifecycle_router = create_router("admin", "/v1/collections", "collections", requires_unscoped_key=True)


@lifecycle_router.post("", status_code=201)
def create_collection(services: ServicesDependency, key: CurrentKey, body: NewCollection) -> Collection:
    return services.collections.create_collection(key, body)


@read_router.get("")
def list_collections(
    services: ServicesDependency, key: CurrentKey, cursor: Cursor = None, limit: Limit = 100
) -> Page[Collection]:
    return services.collections.list_collections(key, cursor, limit)


@read_router.get("/{collection}")
def get_collection(services: ServicesDependency, collection: CollectionName) -> Collection:
    """The counts, the active model, the thresholds and how they were calibrated."""
    return services.collections.get_collection(collection)


@update_router.patch("/{collection}")
def change_collection(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    body: CollectionChange,
    confirm: Annotated[
        IntegerId | None, Query(description="The number of existing people whom a shorter `retention_days` affects.")
    ] = None,
) -> Collection:
    return services.collections.update_collection(key, collection, body, confirm)


@lifecycle_router.delete("/{collection}", status_code=204)
def delete_collection(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    confirm: Annotated[str | None, Query(description="The collection's name. Required unless it is empty.")] = None,
) -> None:
    """Erase everyone in the collection, and revoke the API keys that are scoped to it."""
    services.collections.delete_collection(key, collection, confirm)
