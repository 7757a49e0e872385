"""What the submit page says of the jobs that it would queue."""

from matchmaking.engine.jobs.platforms import platform_summary
from matchmaking.engine.lint import FileFinding, Finding
from matchmaking.formats.errors import Notice
from matchmaking.services.submit.previews import SubmitPreview
from poolweb.pages.job import asks_of

WARNINGS_SHOWN = 10
JOBS_SHOWN = 10


def review_of(preview: SubmitPreview) -> dict[str, object]:
    jobs = [
        asks_of(job) | {"platform": platform_summary(job) if "JobPlatformSource" in job else ""}
        for job in preview.read.jobs[:JOBS_SHOWN]
    ]
    for each in preview.prospects:
        for index in filter(lambda index: index < JOBS_SHOWN, each.jobs[:JOBS_SHOWN]):
            jobs[index] |= {"fitting": each.fitting, "refusing": each.fitting - each.willing}
    return {
        "count": len(preview.read.jobs),
        "jobs": jobs,
        "slots": preview.slots,
        "warnings": first_warnings(preview.notices),
        "findings": _by_line(preview.findings),
        "added_clauses": preview.read.added_clauses,
    }


def _by_line(findings: list[FileFinding]) -> dict[str, list[Finding]]:
    by_line: dict[str, list[Finding]] = {}
    for name, place, finding in findings:
        by_line.setdefault(f"{place.file}:{place.line}: {name}", []).append(finding)
    return by_line


def first_warnings(warnings: list[Notice]) -> list[str]:
    more = len(warnings) - WARNINGS_SHOWN
    rest = [f"And {more:,} more: poolweb submit --dry-run lists them all."] if more > 0 else []
    return [*map(str, warnings[:WARNINGS_SHOWN]), *rest]
