"""The lines of a dump that are not ads: those to pass over, and those that show a mistake."""

import re

HOW_TO_DUMP = (
    "Save the output of `condor_status -long`, `condor_q -allusers -long`, "
    "`condor_history -long` or `condor_userprio -long`."
)

_COMMAND = r"(?:sudo\s+)?\S*condor_(?:status|q|history|userprio)(?:\.exe)?(?:\s.*)?"
_BANNER = re.compile(
    rf"""(?:--\s|\*\*\*|\#|//|```).*        # -- Schedd: ..., a history file's ***, a comment
    | All\ queues\ are\ empty\.?
    | (?:[^="<{{]{{0,200}}?[$\#%>\u276f]\s*)?{_COMMAND}
    | [^="<{{]{{0,200}}[$\#%>\u276f]        # a prompt with nothing typed
    """,
    re.VERBOSE,
)
_TABLES = {
    r"OWNER\s+BATCH_NAME\s|ID\s+OWNER\s(?!.*COMPLETED)|Total for query:": "condor_q -allusers",
    r"ID\s+OWNER\s": "condor_history",
    r"Name\s+OpSys\s|Machine\s+Platform\s|(?:Total|Machines)\s+Owner\s+Claimed": "condor_status",
    r"Last Priority Update:|User Name\s+Priority": "condor_userprio",
}
_MISTAKES = {
    **{
        header: f"This is a table, which leaves out most attributes. Run `{command} -long` instead."
        for header, command in _TABLES.items()
    },
    r"-- Failed to fetch ads|Error: |CEDAR:\d": (
        "This is an error message, so the command that made the dump failed. Run it again."
    ),
    r"\d{3} \(\d+\.\d+\.\d+\) ": f"This is a job event log, not a dump. {HOW_TO_DUMP}",
    r"# Configuration from machine": f"This is a configuration, not a dump. {HOW_TO_DUMP}",
    r"<!(?:ENTITY|DOCTYPE[^>]*\[)": (
        "This XML declares entities, which HTCondor never does and which are not read."
    ),
}
# Patterns see no more of a line, which bounds their time.
_LOOKED_AT = 1000


def is_banner(line: str) -> bool:
    return _BANNER.fullmatch(line[:_LOOKED_AT]) is not None


def mistake_shown_by(line: str) -> str | None:
    start = line[:_LOOKED_AT]
    return next((said for sign, said in _MISTAKES.items() if re.match(sign, start)), None)
