"""Why an agent, or one of its jobs, cannot go on."""

from matchmaking.formats.hold_codes import HoldCode


class AgentError(Exception):
    """The agent must exit; the message tells its operator what to do."""


class StartError(Exception):
    """A job cannot start. It has a hold code only if another machine would do no better."""

    def __init__(self, message: str, hold_code: HoldCode | None = None, subcode: int = 0) -> None:
        super().__init__(message)
        self.hold_code = hold_code
        self.subcode = subcode
