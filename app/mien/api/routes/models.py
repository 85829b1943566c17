"""A collection's models."""

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import Cursor, Limit
from mien.schemas import ModelRecord, Page
from mien.schemas.fields import CollectionName, IntegerId

router = create_router("admin", "/v1/admin/collections/{collection}/models", "models and jobs")


@router.get("")
def list_models(
    services: ServicesDependency, collection: CollectionName, cursor: Cursor = None, limit: Limit = 100
) -> Page[ModelRecord]:
    return services.models.list_models(collection, cursor, limit)


@router.delete("/{model}", status_code=204)
def delete_model(services: ServicesDependency, key: CurrentKey, collection: CollectionName, model: IntegerId) -> None:
    """Delete an inactive model and its templates."""
    services.models.delete_model(key, collection, model)
