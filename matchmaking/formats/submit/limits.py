"""How large a submission may be. docs/reference/commands.md lists these too."""

MAX_FILE_BYTES = 4 * 2**20
MAX_ITEM_FILE_BYTES = 64 * 2**20
MAX_INCLUDES = 20
MAX_JOBS = 1_000_000
MAX_QUEUE_STATEMENTS = 20_000
MAX_FILES = 200_000
MAX_PATH = 4096
MAX_VARIABLES = 2_000
MAX_VARIABLE_LENGTH = 131_072
MAX_REQUESTS = 40
MAX_NOTICES = 100

# A unit of work is a macro substitution, a file looked at, or ten characters produced.
CHARACTERS_PER_UNIT = 10
WORK_TO_START = 2_000_000
WORK_PER_JOB = 1_000
MAX_WORK = 50_000_000
