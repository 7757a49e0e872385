"""Driving a pool through its services, with no processes."""

from matchmaking.formats.protocol import Hardware, Readings, Report, Result, RunReport
from matchmaking.formats.submit import Manifest
from matchmaking.models import Pool
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.machines.enrolment import machine_enrol
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.runs.reports import machine_report
from matchmaking.services.submit.submissions import SubmitRequest, submission_create


def submit(user, *lines, count=1, pool=None):
    """Queue jobs of /bin/true, with further `lines` of the submit file."""
    text = "\n".join(["executable = /bin/true", *lines, f"queue {count}"])
    request = SubmitRequest(text, Manifest.of_uploads({}))
    receipt = submission_create(actor=user, pool=pool or Pool.objects.first(), request=request)
    return receipt.submission


def cycle(pool=None):
    """Run a cycle, and return its record."""
    pool = pool or Pool.objects.first()
    Pool.objects.filter(pk=pool.pk).update(cycle_wanted=True)
    cycle_run_wanted(pool_id=pool.pk)
    return pool.cycles.first()


def set_policy(admin, machine=None, **changes):
    pool = Pool.objects.first()
    return policy_apply(actor=admin, pool=pool, changes=changes, machine=machine, confirmed=True)


def job(name):
    return jobs_named(Pool.objects.first(), [name]).get()


def act(service, user, *names, **options):
    """Hold, release or remove."""
    pool = Pool.objects.first()
    return service(actor=user, pool=pool, jobs=jobs_named(pool, names), **options)


class Node:
    """Speaks for a machine as its agent would. Its jobs run until a test ends them."""

    def __init__(self, pool, name="node1", **hardware):
        self.credential = machine_enrol(pool=pool, name=name)
        self.machine = pool.machines.get(name=name)
        usual = {"cpus": 4, "memory_mb": 8192, "disk_kb": 10**8, "arch": "X86_64"}
        usual |= {"opsys": "LINUX", "opsys_name": "Debian", "opsys_major_version": 12}
        self.hardware = Hardware(**usual | hardware)
        self.readings = Readings()
        self.runs = {}  # by job
        self.launches = {}
        self.wants = {}
        self.report()

    def facts(self, leaving=False):
        runs = list(self.runs.values())
        return Report(hardware=self.hardware, readings=self.readings, runs=runs, leaving=leaving)

    def report(self, leaving=False):
        """Report, and again if that started a job. Returns the orders."""
        orders = machine_report(machine=self.machine, report=self.facts(leaving))
        ordered = {order.token: order for order in orders.runs}
        self.runs = {name: run for name, run in self.runs.items() if run.token in ordered}
        launched = [order for order in orders.runs if order.launch]
        for order in launched:
            self.launches[order.launch.job] = order.launch
            self.runs[order.launch.job] = RunReport(token=order.token, state="running")
        self.wants = {name: ordered[run.token].want for name, run in self.runs.items()}
        return self.report(leaving) if launched else orders

    def end(self, name, kind="exited", **result):
        if kind == "exited" and "exit_signal" not in result:
            result.setdefault("exit_code", 0)
        self.runs[name].state, self.runs[name].result = "ended", Result(kind=kind, **result)
        return self.report()
