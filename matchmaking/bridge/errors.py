import re

MAX_MESSAGE = 1000
_TOKEN = re.compile(r"eyJ[\w-]*(?:\.[\w-]*){1,2}")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]+")


class BridgeError(Exception):
    """The message is for a person, and never holds a token."""

    def __init__(self, message: str) -> None:
        super().__init__(
            _UNPRINTABLE.sub(" ", _TOKEN.sub("[token]", message))[:MAX_MESSAGE].strip()
        )


class DeadlineError(BridgeError):
    """What was asked for may or may not have been done."""


class NotInstalledError(BridgeError):
    def __init__(self) -> None:
        super().__init__(
            "HTCondor's Python package is not installed on this server. "
            "Install poolweb with its extra: pip install 'poolweb[htcondor]'."
        )


def message_of(error: Exception) -> str:
    is_plain = isinstance(error, BridgeError) or type(error).__name__ == "HTCondorException"
    return str(BridgeError(str(error) if is_plain else f"{type(error).__name__}: {error}"))
