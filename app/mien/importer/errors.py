"""Errors that affect only one image, and their descriptions for the command line."""

from mien import errors

# Any other error would also affect the next image, so it aborts the command.
PER_IMAGE_ERRORS = (
    errors.NoFace,
    errors.MultipleFaces,
    errors.PoorQuality,
    errors.FaceMismatch,
    errors.UnreadableImage,
    errors.ImageTooLarge,
    errors.InvalidRequest,
    OSError,
)


def describe_error(error: errors.MienError | OSError) -> tuple[str, str]:
    """Return an error code and a message."""
    if isinstance(error, OSError):
        return "unreadable_file", f"{error.strerror or error}."
    if isinstance(error, errors.MultipleFaces):
        boxes = " and ".join("{x},{y},{width},{height}".format_map(box) for box in error.extra["boxes"])
        return error.code, f"The image has several faces, at {boxes}. Select one with --pick central or --pick largest."
    if isinstance(error, errors.FaceMismatch):
        return error.code, "The face does not match the person's other faces. If the id is correct, use --force."
    return error.code, error.detail
