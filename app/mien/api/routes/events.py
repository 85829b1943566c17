"""Events and webhooks."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Depends, Header, Query, Request, Response
from pydantic import AwareDatetime
from sse_starlette import EventSourceResponse, ServerSentEvent

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency, get_limiters
from mien.api.routes.parameters import JPEG_RESPONSE, Cursor, Limit
from mien.api.transfer import MAX_TIMEOUT_SECONDS
from mien.schemas import CreatedWebhook, DeliveryStatus, Event, EventType, NewWebhook, Page, Webhook
from mien.schemas.fields import CollectionName, IntegerId, PersonId, Text
from mien.services.events import EventQuery

EventTypes = Annotated[list[EventType] | None, Query(alias="type", description="Repeat it for several types.")]

router = create_router("enrol", "/v1/collections/{collection}/events", "events")
admin_router = create_router("admin", "/v1/admin/collections/{collection}", "events")


@router.get("")
def list_events(
    services: ServicesDependency,
    collection: CollectionName,
    person: PersonId | None = None,
    types: EventTypes = None,
    stream: Text | None = None,
    since: Annotated[AwareDatetime | None, Query(description="RFC 3339, inclusive.")] = None,
    until: Annotated[AwareDatetime | None, Query(description="RFC 3339, exclusive.")] = None,
    order: Literal["newest", "oldest"] = "newest",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Event]:
    query = EventQuery(person, types or (), stream, since, until)
    return services.events.list_events(collection, query, cursor, limit, is_descending=order == "newest")


async def _hold_subscriber_slot(request: Request, key: CurrentKey) -> AsyncIterator[None]:
    with get_limiters(request).event_subscribers.acquire_slot(key.id):
        yield


@router.get(
    "/stream",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
    dependencies=[Depends(_hold_subscriber_slot)],
)
def stream_events(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    person: PersonId | None = None,
    types: EventTypes = None,
    stream: Text | None = None,
    last_event_id: Annotated[IntegerId | None, Header(description="Resume after this event.")] = None,
) -> Response:
    """Server-sent events. The response's `Last-Event-ID` header is the id after which they start."""
    query = EventQuery(person, types or (), stream)
    after_id, events = services.events.subscribe_to_events(key, collection, query, last_event_id)
    messages = (
        ServerSentEvent(each.model_dump_json(), event=each.type, id=str(each.id), sep="\n") async for each in events
    )
    headers = {"Last-Event-ID": str(after_id)}
    return EventSourceResponse(messages, headers=headers, sep="\n", send_timeout=MAX_TIMEOUT_SECONDS)


@router.get("/{event_id}/image", response_class=Response, responses=JPEG_RESPONSE)
def get_event_image(services: ServicesDependency, collection: CollectionName, event_id: IntegerId) -> Response:
    """The face's crop, if the collection had `event_images` on."""
    return Response(services.events.get_image(collection, event_id), media_type="image/jpeg")


@admin_router.post("/webhooks", status_code=201)
def create_webhook(
    services: ServicesDependency, key: CurrentKey, collection: CollectionName, body: NewWebhook
) -> CreatedWebhook:
    """Send the collection's future events to a URL, signed as Standard Webhooks."""
    return services.webhooks.create_webhook(key, collection, body)


@admin_router.get("/webhooks")
def list_webhooks(
    services: ServicesDependency, collection: CollectionName, cursor: Cursor = None, limit: Limit = 100
) -> Page[Webhook]:
    return services.webhooks.list_webhooks(collection, cursor, limit)


@admin_router.delete("/webhooks/{webhook_id}", status_code=204)
def delete_webhook(
    services: ServicesDependency, key: CurrentKey, collection: CollectionName, webhook_id: IntegerId
) -> None:
    services.webhooks.delete_webhook(key, collection, webhook_id)


@admin_router.get("/mqtt")
def get_mqtt_status(services: ServicesDependency, collection: CollectionName) -> DeliveryStatus:
    """The delivery of the collection's events to the broker at `MIEN_MQTT_URL`."""
    return services.webhooks.get_broker_status(collection)
