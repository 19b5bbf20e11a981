"""The errors that embedding can raise. No message holds a key or a tenant's text."""


class EmbedderError(Exception):
    pass


class EmbedderUnavailable(EmbedderError):
    """The provider has an outage.

    The same call may work later, after `retry_after` seconds if that is set.
    """

    def __init__(self, message: str = "The embedder cannot be reached.", *, retry_after: float | None = None):
        super().__init__(message)
        self.retry_after = retry_after


class EmbedderMisconfigured(EmbedderError):
    """Nothing will work until an administrator acts. The message names the setting to fix."""


class TextRejected(EmbedderError):
    """This text cannot be embedded, though others can."""
