"""The exceptions that the service and its client share. `code` is stable; `detail` is a human-readable message."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, ClassVar

_MAX_REPORTED_ERRORS = 5
_MAX_FIELD_NAME_LENGTH = 40
_REQUEST_LOCATIONS = ("body", "query", "path")


class MienError(Exception):
    """The base class of Mien's errors. `extra` holds the extension members of the RFC 9457 problem details."""

    code: ClassVar[str] = "internal_error"

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.extra = extra


class InvalidRequest(MienError):
    code = "invalid_request"


class UnreadableImage(MienError):
    code = "unreadable_image"


class ImageTooLarge(MienError):
    code = "image_too_large"


class UnreadableVideo(MienError):
    code = "unreadable_video"


class VideoTooLarge(MienError):
    code = "video_too_large"


class NoFace(MienError):
    code = "no_face"


class MultipleFaces(MienError):
    """`extra["boxes"]` lists the bounding boxes, each with x, y, width and height."""

    code = "multiple_faces"


class PoorQuality(MienError):
    """`extra["reason"]` is the quality check that failed."""

    code = "poor_quality"


class NotEnoughData(MienError):
    code = "not_enough_data"


class DamagedArchive(MienError):
    code = "damaged_archive"


class Unauthorized(MienError):
    code = "unauthorized"


class Forbidden(MienError):
    code = "forbidden"


class NotFound(MienError):
    code = "not_found"


class Conflict(MienError):
    code = "conflict"


class PersonChanged(MienError):
    """The request gave a person's `version`, and the person with that id has another."""

    code = "person_changed"


class FaceMismatch(MienError):
    """The face is not that of the person who is enrolled under the id. `force` enrolls it anyway."""

    code = "face_mismatch"


class Unavailable(MienError):
    """The service is overloaded or unreachable, or its database is. The same request may succeed later."""

    code = "unavailable"


class ModelUnavailable(MienError):
    """A model file is missing, has changed or has an unknown format."""

    code = "model_unavailable"


class ModelMissing(MienError):
    """The requested model cannot be loaded by this service. Nothing was changed."""

    code = "model_missing"


class JobFailed(MienError):
    """Raised by the client's `wait`. `extra["job"]` is the job."""

    code = "job_failed"


def format_validation_errors(errors: Iterable[Mapping[str, Any]], default_field: str = "body") -> str:
    """Format pydantic errors without their input values. `default_field` labels an error that has no location."""
    messages = []
    for error in islice(errors, _MAX_REPORTED_ERRORS):
        parts = (str(part)[:_MAX_FIELD_NAME_LENGTH] for part in error["loc"] if part not in _REQUEST_LOCATIONS)
        field = ".".join(parts) or default_field
        messages.append(f"{field}: {error['msg'].removeprefix('Value error, ').rstrip('.')}.")
    return " ".join(messages).encode(errors="replace").decode()
