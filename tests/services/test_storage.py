import hashlib
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.formats.errors import FormatError
from matchmaking.formats.protocol import Gpu, OutputFile
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.models import Job, Machine, Run, Upload, User
from matchmaking.models.files import content_path
from matchmaking.services.errors import ForbiddenError, InvalidError, TooLargeError
from matchmaking.services.jobs.actions import job_remove
from matchmaking.services.runs import outputs
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from tests.support.pool import Node, act, cycle, job, set_policy, submit


def sha(content):
    return hashlib.sha256(content).hexdigest()


def stored(user):
    return User.objects.get(pk=user.pk).stored_bytes


def submit_with(user, pool, content, *lines):
    manifest = Manifest.of_uploads({"in": content})
    text = "\n".join(["executable = /bin/cat", "input = in", *lines, "queue"])
    request = SubmitRequest(text, manifest, attached={sha(content): lambda: [content]})
    submission_create(actor=user, pool=pool, request=request)


def start(node, name="1.0"):
    cycle()
    node.report()
    return node.launches[name]


def returned(path, content, name="1.0"):
    run = job(name).runs.last()
    outputs.output_store(run=run, chunks=[content], sha256=sha(content), size=len(content))
    return OutputFile(path=path, sha256=sha(content))


def write(content, offset=0):
    run, length = job("1.0").runs.last(), len(content)
    outputs.stream_store(run=run, stream="stdout", chunks=[content], offset=offset, length=length)
    return run.stream_path("stdout").read_bytes()


def age_everything(days):
    then = timezone.now() - timedelta(days=days)
    Job.objects.update(status_since=then)
    Upload.objects.update(kept_until=then)
    outputs.storage_sweep()


def test_a_shared_input_is_stored_once_and_kept_while_any_job_needs_it(ann, bob, pool):
    for user in (ann, ann, bob):
        submit_with(user, pool, b"genome")
    assert (stored(ann), stored(bob)) == (6, 6)
    act(job_remove, ann, "1", "2")
    age_everything(2)
    assert (stored(ann), content_path(sha(b"genome")).exists()) == (0, True)
    act(job_remove, bob, "3")
    age_everything(2)
    assert (stored(bob), content_path(sha(b"genome")).exists()) == (0, False)


@pytest.mark.parametrize(("setting", "days", "left"), [(None, 29, 9), (None, 31, 0), ("0", 999, 9)])
def test_output_expires_by_the_setting(admin, ann, node, setting, days, left):
    set_policy(admin, OUTPUT_RETENTION_DAYS=setting)
    submit(ann)
    start(node)
    write(b"said")
    node.end("1.0", outputs=[returned("result", b"12345")])
    age_everything(days)
    assert (stored(ann), Run.objects.get().has_expired) == (left, not left)


def test_a_user_frees_storage_by_discarding_their_own_output(ann, bob, pool, node):
    submit_with(ann, pool, b"input")
    start(node)
    node.end("1.0", outputs=[returned("result", b"output")])
    with pytest.raises(ForbiddenError):
        act(outputs.output_discard, bob, "1")
    assert (act(outputs.output_discard, ann, "1"), stored(ann)) == (1, 0)


def test_the_quota_refuses_inputs_and_outputs_but_not_a_short_stream(admin, ann, bob, pool, node):
    set_policy(admin, STORAGE_QUOTA_MB="1", STORAGE_QUOTA_MB_bob="3")
    large = b"x" * 2**21
    with pytest.raises(TooLargeError, match="poolweb discard"):
        submit_with(ann, pool, large)
    submit_with(ann, pool, large[: 2**20])
    submit_with(bob, pool, large)
    start(node)
    with pytest.raises(TooLargeError):
        returned("result", b"more")
    assert write(b"why it failed") == b"why it failed"
    with pytest.raises(TooLargeError):
        write(large)


def test_a_stream_grows_by_parts_and_a_repeated_part_is_harmless(ann, node):
    submit(ann)
    start(node)
    write(b"one ")
    assert write(b"two", 4) == write(b"two", 4) == b"one two"
    with pytest.raises(InvalidError):
        write(b"gap", 9)
    assert stored(ann) == 7


def test_watching_calls_the_agent_in_and_wears_off(ann, node):
    submit(ann)
    start(node)
    outputs.run_follow(actor=ann, run=Run.objects.get())
    assert Machine.objects.get().has_orders
    assert node.report().runs[0].followed
    Run.objects.update(followed_until=timezone.now())
    assert not node.report().runs[0].followed


def test_an_output_that_never_arrived_holds_the_job(ann, node):
    submit(ann)
    start(node)
    node.end("1.0", outputs=[OutputFile(path="result", sha256=sha(b"never sent"))])
    assert (job("1.0").status, job("1.0").hold_code) == (Job.Status.HELD, 12)


def test_what_an_evicted_job_saved_goes_to_its_next_run(ann, node):
    submit(ann, "should_transfer_files = YES", "when_to_transfer_output = ON_EXIT_OR_EVICT")
    assert start(node).outputs.when == "ON_EXIT_OR_EVICT"
    node.end("1.0", "stopped", outputs=[returned("state", b"step 7")])
    assert [(each.path, each.restored) for each in start(node).files] == [("state", True)]


@pytest.mark.parametrize(
    ("lines", "setting", "memory", "limit"),
    [
        ([], None, 512, None),
        ([], "2 * 1024", 2048, None),
        (["request_memory = 1G"], "5", 1024, 1024),
    ],
)
def test_only_a_request_that_the_user_made_is_enforced(
    admin, ann, pool, lines, setting, memory, limit
):
    node = Node(pool)
    set_policy(admin, JOB_DEFAULT_REQUESTMEMORY=setting)
    submit(ann, *lines)
    assert start(node).memory_limit_mb == limit
    assert Run.objects.get().slot.memory_mb == memory


def test_each_job_sees_its_own_gpus_and_its_core_count(ann, pool):
    gpus = {f"GPU-{n}": Gpu(name="Card", capability=n, memory_mb=8000) for n in (7, 8, 9)}
    node = Node(pool, cpus=8, gpu_ids=list(gpus), gpus=gpus)
    submit(ann, "request_gpus = 1", "gpus_minimum_capability = 8.5", count=2)
    submit(ann, "request_cpus = 3", 'environment = "CUDA_VISIBLE_DEVICES=0 MKL_NUM_THREADS=1"')
    start(node)
    submit(ann, "request_gpus = 2")
    start(node)
    seen = {name: each.environment["CUDA_VISIBLE_DEVICES"] for name, each in node.launches.items()}
    assert seen == {"1.0": "GPU-9", "2.0": "", "3.0": "GPU-7,GPU-8"}
    threads = node.launches["2.0"].environment
    assert (threads["OMP_NUM_THREADS"], threads["MKL_NUM_THREADS"]) == ("3", "1")


@pytest.fixture
def shared(admin, ann, pool):
    """Ann is mapped. `inside` shares the pool's file system and `outside` does not."""
    ann.unix_account = "ann7"
    ann.save()
    nodes = [Node(pool, name, slots=1, can_switch_accounts=True) for name in ("inside", "outside")]
    set_policy(admin, FILESYSTEM_DOMAIN="lab")
    set_policy(admin, "outside", FILESYSTEM_DOMAIN="$(FULL_HOSTNAME)")
    return nodes


def test_a_job_in_place_runs_only_in_the_domain_under_its_account(ann, bob, shared):
    lines = ["should_transfer_files = NO", "initialdir = /home/ann7", "output = out/$(Process)"]
    submit(ann, *lines, count=2)
    launch = start(shared[0])
    assert (launch.account, launch.files, launch.in_place.stdout) == (
        "ann7",
        [],
        "/home/ann7/out/0",
    )
    assert job("1.1").status == Job.Status.IDLE
    with pytest.raises(FormatError, match="map you to a Unix account"):
        submit(bob, *lines)


@pytest.mark.parametrize(
    ("line", "in_place"), [("", False), ("should_transfer_files = IF_NEEDED", True)]
)
def test_files_travel_unless_the_job_allows_otherwise(ann, pool, shared, line, in_place):
    entries = {"/home/ann7/run": Entry(size=1, sha256=sha(b"x"))}
    manifest = Manifest(folder="/home/ann7", entries=entries)
    text = f"executable = run\n{line}\nqueue 2"
    request = SubmitRequest(text, manifest, attached={sha(b"x"): lambda: [b"x"]})
    submission_create(actor=ann, pool=pool, request=request)
    cycle()
    for node in shared:
        node.report()
    inside, outside = (next(iter(node.launches.values())).executable for node in shared)
    assert (inside, outside) == ("/home/ann7/run" if in_place else "run", "run")


def test_a_new_checkpoint_frees_the_old_ones(admin, ann, node):
    set_policy(admin, STORAGE_QUOTA_MB="1")
    submit(ann, "should_transfer_files = YES", "when_to_transfer_output = ON_EXIT_OR_EVICT")
    for step in (b"a", b"b", b"c"):
        start(node)
        node.end("1.0", "stopped", outputs=[returned("state", step * 400_000)])
    assert [each.sha256 for each in start(node).files] == [sha(b"c" * 400_000)]


def test_inputs_that_do_not_fit_together_are_refused_before_any_is_stored(admin, ann, pool):
    set_policy(admin, STORAGE_QUOTA_MB="1")
    files = {"a": b"a" * 600_000, "b": b"b" * 600_000}
    attached = {sha(content): [content].copy for content in files.values()}
    text = "executable = /bin/true\ntransfer_input_files = a, b\nqueue"
    request = SubmitRequest(text, Manifest.of_uploads(files), attached=attached)
    with pytest.raises(TooLargeError):
        submission_create(actor=ann, pool=pool, request=request)
    assert stored(ann) == 0
