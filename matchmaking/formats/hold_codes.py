"""Apart from the protocol, because a supervisor may import only the standard library."""

from enum import IntEnum


class HoldCode(IntEnum):
    """HTCondor's values of HoldReasonCode."""

    USER_REQUEST = 1
    JOB_POLICY = 3
    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    IWD_ERROR = 14
    SUBMITTED_ON_HOLD = 15
    SLOT_POLICY = 21
    FAILED_TO_ACCESS_USER_ACCOUNT = 23
    SYSTEM_POLICY = 26
    JOB_OUT_OF_RESOURCES = 34


HELD_ON_PURPOSE = (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD)
