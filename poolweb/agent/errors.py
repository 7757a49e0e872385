"""Why an agent, or one of its jobs, cannot go on."""

from enum import IntEnum


class AgentError(Exception):
    """The agent must exit; the message tells its operator what to do."""


class HoldCode(IntEnum):
    """HTCondor's values of HoldReasonCode."""

    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    IWD_ERROR = 14
    FAILED_TO_ACCESS_USER_ACCOUNT = 23
    JOB_OUT_OF_RESOURCES = 34


class StartError(Exception):
    """A job cannot start. It has a hold code only if another machine would do no better."""

    def __init__(self, message: str, hold_code: HoldCode | None = None, subcode: int = 0) -> None:
        super().__init__(message)
        self.hold_code = hold_code
        self.subcode = subcode
