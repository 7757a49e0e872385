"""A full pool of simulated agents, with dashboards open, on the real services."""

import asyncio
import math
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from statistics import median

import click

from benchmarks.fleet_agents import CORES, Agent, Tally, watch_page
from benchmarks.live_pools import PATIENCE_SECONDS, LivePool, pool_in_parts, shares
from benchmarks.people import USERS

PAGES = ("", "jobs/", "jobs/?who=everyone", "machines/", "priorities/")
DASHBOARDS = 20
MEAN_JOB_SECONDS = 3600
JOB_CORES = 2
MOST_JOINING = 20
JOINS_A_SECOND = 33  # so that 1,000 agents' reports are spread over their interval
ROW = "{:<10}{:>10}{:>12}{:>12}"


@click.command()
@click.option("--agents", type=click.IntRange(1, 5000), default=1000, show_default=True)
@click.option("--seconds", type=click.IntRange(1, 3600), default=300, show_default=True)
def main(agents: int, seconds: int) -> None:
    """Exits 1 after an error or a lost lease, or if the server took a whole core."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * agents + 1000), most))
    with pool_in_parts() as pool:
        tally = Tally()
        cpu = asyncio.run(_run(pool, tally, agents, seconds))
        missed = [*_judged(tally, cpu, seconds), *pool.complaints()]
    for sentence in missed:
        click.echo(f"Missed: {sentence}")
    sys.exit(1 if missed else 0)


async def _run(pool: LivePool, tally: Tally, count: int, seconds: int) -> Counter[str]:
    """Returns the CPU seconds from when the pool is full."""
    agents = [Agent(pool.port, tally, MEAN_JOB_SECONDS) for _ in range(count)]
    places = count * CORES // JOB_CORES
    await asyncio.to_thread(_submit, pool, 2 * places)
    tasks = []
    for number, agent in enumerate(agents):
        tasks.append(asyncio.create_task(agent.live(f"node{number}", pool.join_token)))
        await asyncio.sleep(1 / JOINS_A_SECOND)
        await _until(lambda: len(tasks) - tally.settled < MOST_JOINING, tally)
    await _until(lambda: tally.started >= places, tally)
    for page, user in islice(zip(cycle(PAGES), cycle(USERS)), DASHBOARDS):
        watching = watch_page(pool.port, tally, pool.people[user].cookie, f"/pools/main/{page}")
        tasks.append(asyncio.create_task(watching))
    await asyncio.sleep(5)

    click.echo(f"{count:,} agents run {tally.started - tally.ended:,} jobs.")
    tally.seconds.clear()
    tally.started = tally.ended = 0
    before, began = pool.cpu_seconds(), time.monotonic()
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in done:
        task.result()
    click.echo(f"In {time.monotonic() - began:.0f} s, {tally.ended} ended, {tally.started} began.")
    tally.lost_leases += sum(agent.has_lost_its_lease for agent in agents)
    return pool.cpu_seconds() - before


async def _until(condition: Callable[[], bool], tally: Tally) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            if tally.errors:
                raise click.ClickException(f"Errors while the pool filled: {dict(tally.errors)}")
            await asyncio.sleep(0.05)


def _submit(pool: LivePool, jobs: int) -> None:
    text = (
        "executable = /bin/true\ntransfer_executable = false\narguments = $(Process)\n"
        f"request_cpus = {JOB_CORES}\nrequest_memory = 1GB\nqueue {math.ceil(jobs / len(USERS))}\n"
    )
    for user in USERS:
        pool.api("POST", "submissions", user, json={"text": text})


def _judged(tally: Tally, cpu: Counter[str], seconds: int) -> Iterator[str]:
    click.echo(ROW.format("REQUEST", "COUNT", "MEDIAN MS", "SLOWEST MS"))
    for kind, times in sorted(tally.seconds.items()):
        click.echo(ROW.format(kind, len(times), *(round(1000 * f(times)) for f in (median, max))))
    click.echo(f"{cpu.total() / seconds:.0%} of a core: {shares(cpu, seconds / 100, '%')}.")
    click.echo(f"{tally.errors.total()} errors and {tally.lost_leases} lost leases.")
    yield from (f"{fault}, {count} times." for fault, count in tally.errors.items())
    if tally.lost_leases:
        yield "a lease was lost."
    if cpu.total() >= seconds:
        yield "the server takes a whole core or more."


if __name__ == "__main__":
    main()
