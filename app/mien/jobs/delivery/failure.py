"""What the senders share."""

SEND_TIMEOUT_SECONDS = 10


class DeliveryFailed(Exception):
    """The message is shown to admins, so it quotes neither a URL nor a response's body."""

    def __init__(self, message: str, *, is_rejection: bool = False, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.is_rejection = is_rejection  # The receiver is up, and may accept other events.
        self.retry_after_seconds = retry_after_seconds
