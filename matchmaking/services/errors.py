"""Why a service did nothing. The message is a sentence for the person who asked."""

from matchmaking.classad import ClassAdSyntaxError


class ServiceError(Exception):
    status = 400


class InvalidError(ServiceError):
    """The input is wrong; `field` names the part, where one part is to blame."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class UnauthenticatedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class ConflictError(ServiceError):
    """The request was sound, but not in the present state of things."""

    status = 409


class TooLargeError(ServiceError):
    status = 413


class BadExpressionError(InvalidError):
    """`offset` points at a character of `text`."""

    def __init__(self, cause: ClassAdSyntaxError) -> None:
        super().__init__(f"{cause.message}.", "expr")
        self.text, self.offset = cause.text, cause.offset
