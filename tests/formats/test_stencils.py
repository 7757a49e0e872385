import pytest

from matchmaking.formats.submit import Manifest, ManifestWorkspace, builder, read_submit


def read(lines, queue):
    text = f"executable = /bin/echo\n{lines}\nqueue {queue}\n"
    found = read_submit(text, ManifestWorkspace(Manifest.of_uploads({}), lambda _: b""))
    return [dict(job) for job in found.jobs], found.warnings


@pytest.mark.parametrize("queue", ["12", "2 name in (a, b c)", "2 step in (x, y)"])
@pytest.mark.parametrize(
    "lines",
    [
        "arguments = $(Process)\noutput = out.$(Cluster).$(ProcId)\nerror = $(Row)/$(Step)",
        "arguments = \"'{a} {$(Process)}' ''$(Process)$(Step)\"",
        "arguments =  it's   $(Process) $(missing)",
        "arguments = $(name) $(Process)\noutput = $(Process)",
        "arguments = $INT(Process,%03d)\noutput = $(Process)",
        "seed3 = three\narguments = $(seed$(Process):none)",
        "arguments = 731058294610 $(Process)",
        "base = run$(Process)\noutput = $(base).out\nrequest_memory = 1$(Process)",
        'output = $(Process)\nerror = $(Process)\n+Out = "fixed"',
    ],
)
def test_a_stencil_makes_the_jobs_that_the_rules_would(lines, queue, monkeypatch):
    quick = read(lines, queue)
    monkeypatch.setattr(builder, "stencil_of", lambda *_: None)
    assert quick == read(lines, queue)


def test_numbered_arguments_are_not_read_again_for_each_job(monkeypatch):
    split, texts = builder.rules.quoting.split_old, []
    monkeypatch.setattr(
        builder.rules.quoting, "split_old", lambda text: texts.append(text) or split(text)
    )
    jobs, _ = read("arguments = -n $(Process)", "50")
    assert jobs[49]["Args"] == "-n 49"
    assert len(texts) == 2


@pytest.mark.parametrize(
    ("lines", "made"),
    [
        ("arguments = $(Process)\ninput = in0\nqueue 3", [0]),
        ("input = in$(Process)\nqueue 3", [0, 1, 2]),
        ("output = $(Process)\nqueue 2\ninput = in$(Process)\nqueue 2", [0, 2, 3]),
        ("input = $(name)\nqueue 2 name in (in1, missing)", [0, 1, 2, 3]),
    ],
)
def test_an_abridged_reading_finds_the_same_files_and_faults(lines, made):
    manifest = Manifest.of_uploads({f"in{number}": b"" for number in range(4)})
    workspace, text = ManifestWorkspace(manifest, lambda _: b""), f"executable = /bin/echo\n{lines}"
    whole, abridged = (read_submit(text, workspace, abridged=it) for it in (False, True))
    assert abridged.jobs == [whole.jobs[at] for at in made]
    assert abridged.sources == whole.sources != set()
    assert (abridged.warnings, abridged.refusals) == (whole.warnings, whole.refusals)
