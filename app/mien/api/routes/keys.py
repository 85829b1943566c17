"""API keys and the audit trail."""

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import Cursor, Limit
from mien.schemas import AuditEntry, IssuedKey, Key, NewKey, Page
from mien.schemas.fields import IntegerId

own_key_router = create_router("identify", "/v1", "keys")
admin_router = create_router("admin", "/v1/admin", "keys", requires_unscoped_key=True)


@own_key_router.get("/key")
async def get_own_key(key: CurrentKey) -> Key:
    """The role and scope of the calling API key."""
    return key


@admin_router.post("/keys", status_code=201)
def issue_key(services: ServicesDependency, key: CurrentKey, body: NewKey) -> IssuedKey:
    return services.keys.issue_key(key, body)


@admin_router.get("/keys")
def list_keys(services: ServicesDependency, cursor: Cursor = None, limit: Limit = 100) -> Page[Key]:
    return services.keys.list_keys(cursor, limit)


@admin_router.delete("/keys/{key_id}", status_code=204)
def revoke_key(services: ServicesDependency, key: CurrentKey, key_id: IntegerId) -> None:
    services.keys.revoke_key(key, key_id)


@admin_router.get("/audit", name="audit_trail")
def list_audit_entries(services: ServicesDependency, cursor: Cursor = None, limit: Limit = 100) -> Page[AuditEntry]:
    """Newest first."""
    return services.audit.list_entries(cursor, limit)
