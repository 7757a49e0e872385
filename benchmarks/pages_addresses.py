"""What the page benchmark fetches: the tests' whole catalogue, and the usual variations."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Self

from django.db.models import Count

from matchmaking.models import Job, Pool
from matchmaking.services.jobs.lists import JOB_SORTS
from matchmaking.services.jobs.selection import STATUSES
from tests.pages.catalogue import LIVE, STILL

POOL = "/pools/main/"
ALL, EACH = "jobs/?who=everyone", "jobs/?who=everyone&view=jobs"

# The catalogue's names, and what stands for them here.
STAND_INS = {
    "node1": "{machine}",
    "/lab/": "/{group}/",
    "=lab": "={group}",
    "/1.0/": "/{running}/",
    "open=1": "open={batch}",
    "submission=1": "submission={batch}",
}
VARIATIONS = [
    *(f"{page}?span={span}" for page in ("", "priorities/") for span in ("hour", "month")),
    *("negotiator/?show=slow", "negotiator/?page=70&span=month"),
    *("audit/?page=300", "audit/?who={user}", "audit/?q=nowhere", "audit/?action=-job.submit"),
    *("jobs/", "jobs/?view=jobs", "jobs/?view=jobs&status=finished&sort=-since", ALL),
    *(f"{ALL}&status={status}" for status in STATUSES if status not in ("queued", "finished")),
    *(f"{EACH}&status={status}" for status in ("running", "failed")),
    *(f"{ALL}&sort=-{key}" for key in ("owner", "name")),
    *(f"{EACH}&status=queued&sort=-{key}" for key in ("waited", "priority")),
    *(f"{EACH}&sort=-{key}" for key in JOB_SORTS),
    *(f"{view}&{query}" for view in (ALL, EACH) for query in (
        *("page=200", "user={light_user}", "cause=hopeless", "machine={machine}", "exit_code=3"),
        *("from={day}&to={day}", "q={old_name}", "q={user}", "q=nowhere"),
    )),
    *("jobs/?submission={old_batch}", "jobs/?submission={old_batch}&sort=-run_time&page=20"),
    *("jobs/{idle}/", "jobs/{ended}/", "jobs/hold/", "jobs/holds/?user={user}"),
    *("machines/?state=Unclaimed", "machines/?q=node00", "machines/?view=list&page=15"),
    *(f"machines/?view=list&sort=-{key}" for key in ("cores", "report")),
    *(f"slots/?sort=-{key}" for key in ("state", "for", "user")),
    *("slots/?page=150", "slots/?state=Unclaimed", "slots/?q=gpu", "slots/?user={user}@local"),
    *("usage/?by=group", "usage/?since={day}T10:15", "usage/?format=csv", "policy/export/"),
    *("jump/?q=user0", "jump/?q=slot1", "jump/?q={idle}", "editor/words/"),
    *("playground/choices/?slot=gpu", "playground/choices/?job=user0"),
    # Constraints
    *(f"{it}/?constraint=Memory > 4000 %26%26 KeyboardIdle > 900" for it in ("slots", "machines")),
    *(f"{scope}&constraint={text}" for scope in (f"{ALL}&status=queued", ALL) for text in (
        'Owner == "{user}" %26%26 ExitCode != 0',
        "RequestMemory > 4096",
        "RemoteWallClockTime > 3600 %26%26 MemoryUsage > 2000",
        'regexp("seed 77", Arguments)',
    )),
    # Explanations
    *("jobs/{idle}/why/", "jobs/{running}/why/", "slots/{free_slot}/"),
]  # fmt: skip
# The other views that take a GET. They sign in or out, redirect, or send a stored file.
LEFT_OUT = {
    *("home", "sign-in", "sign-out", "link", "oidc-start", "oidc-callback"),
    *("output", "output-file"),
}
# What is left open on screens.
DASHBOARDS = [POOL + each for each in ("", "jobs/", ALL, "machines/", "priorities/")]


@dataclass(frozen=True)
class Examples:
    """Of each kind the largest, where that makes a page slower."""

    user: str
    light_user: str
    machine: str
    free_slot: str
    group: str
    batch: int
    old_batch: int
    old_name: str
    idle: str
    running: str
    ended: str
    day: str

    @classmethod
    def of(cls, pool: Pool) -> Self:
        jobs = Job.objects.filter(pool=pool).order_by("pk")
        owners = jobs.queued().values_list("submission__owner").annotate(jobs=Count("*"))
        queued, ended = (
            pool.submissions.get(
                pk=each.values_list("submission").annotate(jobs=Count("*")).latest("jobs")[0]
            )
            for each in (jobs.queued(), jobs.finished())
        )
        machines = pool.machines.annotate(size=Count("slots"))
        return cls(
            user=owners.latest("jobs")[0],
            light_user=owners.earliest("jobs")[0],
            machine=machines.latest("size", "name").name,
            free_slot=pool.slots.earliest("claim", "pk").name,
            group=pool.machine_groups.earliest("pk").name,
            batch=queued.cluster_id,
            old_batch=ended.cluster_id,
            old_name=ended.name,
            idle=jobs.filter(status=Job.Status.IDLE)[0].label,
            running=jobs.filter(status=Job.Status.RUNNING)[0].label,
            ended=f"{ended}.0",
            day=f"{pool.now - timedelta(days=10):%Y-%m-%d}",
        )


def addresses(examples: Examples) -> list[str]:
    return [each.format(**asdict(examples)) for each in dict.fromkeys(patterns())]


def patterns() -> Iterator[str]:
    for address in [*LIVE, *STILL]:
        for name, stand_in in STAND_INS.items():
            address = address.replace(name, stand_in)
        yield address
    yield from (POOL + each for each in VARIATIONS)
