"""Mixed platforms: each program reaches the machines that can run it, and no others."""

from hashlib import sha256

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from matchmaking.engine.negotiation.plan import Cause
from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.models import Run
from matchmaking.models.ads import job_ad
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.policy.edits import BadSettingError
from matchmaking.services.submit.submissions import (
    SubmitRequest,
    submission_create,
    submission_preview,
)
from matchmaking.services.submit.uploads import upload_store
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.executables import ARM64, I386, PPC, X86_64, elf, fat, mach_o
from tests.support.pool import Node, cycle, job, set_policy, submit

SCRIPT = b"#!/bin/sh\n./wrapped\n"
OLD_MACS = {
    "panther": ("OSX", "PPC", "10.3", []),
    "tiger": ("OSX", "PPC", "10.4", []),
    "intel": ("OSX", "INTEL", "10.4", []),
    "rosetta": ("OSX", "INTEL", "10.4", ["PPC"]),
}
TODAY = {
    "old": ("LINUX", "X86_64", "2.17", []),
    "new": ("LINUX", "X86_64", "2.36", []),
    "arm": ("LINUX", "aarch64", "2.36", []),
    "m1": ("macOS", "arm64", "14.2.1", ["X86_64"]),
    "m2": ("macOS", "arm64", "12.6", []),
}


def machines(pool, kinds, cpus=1):
    return {
        name: Node(pool, name, cpus=cpus, opsys=opsys, arch=arch, os_release=release, emulates=more)
        for name, (opsys, arch, release, more) in kinds.items()
    }


def request_for(programs, *lines):
    entries = {
        name: Entry(size=len(it), sha256=sha256(it).hexdigest()) for name, it in programs.items()
    }
    return SubmitRequest("\n".join(lines), Manifest.of_uploads(entries))


def send(user, pool, programs, *lines):
    for data in programs.values():
        upload_store(user=user, chunks=[data], sha256=sha256(data).hexdigest(), size=len(data))
    return submission_create(actor=user, pool=pool, request=request_for(programs, *lines))


def run(user, pool, program, *lines, count=9):
    return send(user, pool, {"a": program}, "executable = a", *lines, f"queue {count}")


def busy():
    cycle()
    return " ".join(sorted(Run.objects.live().values_list("machine__name", flat=True)))


@pytest.mark.parametrize(
    ("program", "line", "hosts"),
    [
        (mach_o(PPC, 10, 3), "", "panther rosetta tiger"),
        (mach_o(PPC, 10, 4), "", "rosetta tiger"),
        (mach_o(I386, 10, 4), "", "intel rosetta"),
        (fat(mach_o(PPC, 10, 3), mach_o(I386, 10, 4)), "", "intel panther rosetta tiger"),
        (fat(mach_o(PPC, 10, 4), mach_o(I386, 10, 5)), "", "rosetta tiger"),
        (mach_o(PPC, 10, 4), "+universal_binary = TRUE", "intel rosetta tiger"),
        (mach_o(I386, 10, 4), '+JobPlatform = "osx ppc 10.4"', "rosetta tiger"),
        (mach_o(I386, 10, 4), 'requirements = Arch == "PPC"', "panther tiger"),
        (SCRIPT, '+JobPlatform = "any"', "intel panther rosetta tiger"),
    ],
    ids=range(9),
)
def test_old_macs_get_what_they_can_run(ann, pool, program, line, hosts):
    machines(pool, OLD_MACS)
    run(ann, pool, program, line)
    assert busy() == hosts


@pytest.mark.parametrize(
    ("program", "line", "hosts"),
    [
        (elf(62, "GLIBC_2.17"), "", "new old"),
        (elf(62, "GLIBC_2.4", "GLIBC_2.28"), "", "new"),
        (elf(183, "GLIBC_2.17"), "", "arm"),
        (mach_o(X86_64, 10, 13), "", "m1"),
        (mach_o(ARM64, 13, 0), "", "m1"),
        (fat(mach_o(X86_64, 10, 13), mach_o(ARM64, 11, 0)), "+universal_binary = TRUE", "m1 m2"),
        (SCRIPT, 'requirements = OpSys == "macOS"', "m1 m2"),
    ],
    ids=range(7),
)
def test_todays_machines_get_what_they_can_run(ann, pool, program, line, hosts):
    machines(pool, TODAY)
    run(ann, pool, program, line)
    assert busy() == hosts


@pytest.mark.parametrize("layout", [{}, {"NUM_SLOTS_TYPE_1": "2", "SLOT_TYPE_1": "cpus=1"}])
@pytest.mark.parametrize("rank", ["NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"])
def test_native_machines_fill_first_whatever_the_ranks_say(admin, ann, pool, rank, layout):
    machines(pool, {name: OLD_MACS[name] for name in ("rosetta", "tiger")}, cpus=2)
    set_policy(admin, **{rank: '1e30 * (Machine == "rosetta")'}, **layout)
    run(ann, pool, mach_o(PPC, 10, 4), count=3)
    assert busy() == "rosetta tiger tiger"
    assert job("1.2").slot_name.endswith("@rosetta")


def test_an_idle_emulator_is_taken_before_a_native_machines_job_is_evicted(admin, ann, pool):
    machines(pool, {name: OLD_MACS[name] for name in ("rosetta", "tiger")})
    set_policy(admin, RANK="TARGET.JobPrio")
    run(ann, pool, mach_o(PPC, 10, 4), count=1)
    assert busy() == "tiger"
    run(ann, pool, mach_o(PPC, 10, 4), "priority = 5", count=1)
    assert busy() == "rosetta tiger"


def test_an_upgrade_strands_no_queued_job_and_frees_those_that_needed_it(ann, pool):
    tiger = machines(pool, {"tiger": OLD_MACS["tiger"]}, cpus=2)["tiger"]
    run(ann, pool, mach_o(PPC, 10, 5), count=1)
    assert (busy(), job("1.0").wait.cause) == ("", Cause.NOTHING_FITS)
    run(ann, pool, mach_o(PPC, 10, 3), count=1)
    tiger.hardware.os_release = "10.5"
    tiger.report()
    assert busy() == "tiger tiger"


def test_an_edit_of_the_table_reaches_queued_jobs(admin, ann, pool):
    machines(pool, {name: OLD_MACS[name] for name in ("rosetta", "intel")})
    run(ann, pool, mach_o(PPC, 10, 3))
    for table, hosts in [
        ("# No emulation\nOSX INTEL runs PPC emulated until 10.3", ""),
        ("OSX INTEL runs PPC if-detected", "rosetta"),
        ("$(PLATFORM_COMPATIBILITY); OSX INTEL runs PPC emulated until 10.4", "intel rosetta"),
    ]:
        set_policy(admin, PLATFORM_COMPATIBILITY=table)
        assert busy() == hosts


def test_a_bad_table_or_platform_is_refused(admin, ann, pool):
    for name in ("PLATFORM_COMPATIBILITY", "DEFAULT_JOB_PLATFORM"):
        with pytest.raises(BadSettingError, match=name):
            set_policy(admin, **{name: "OSX"})
    for line in ('+JobPlatform = "OSX"', "+JobPlatform = 3", "+PlatformSuits = true"):
        with pytest.raises(FormatError) as refusal:
            submit(ann, line)
        assert refusal.value.place.line == 2


def test_a_script_takes_the_usual_platform_which_can_be_changed(admin, ann, pool):
    machines(pool, {name: TODAY[name] for name in ("arm", "old", "new", "m2")})
    [warning] = run(ann, pool, SCRIPT).warnings
    assert "usual platform, LINUX X86_64" in warning.message
    assert busy() == "new old"
    set_policy(admin, DEFAULT_JOB_PLATFORM="LINUX arm64")
    run(ann, pool, SCRIPT)
    assert busy() == "arm new old"
    jobs_edit(
        actor=ann,
        pool=pool,
        jobs=jobs_named(pool, ["2"]),
        assignments=['JobPlatform = "macOS arm64"'],
    )
    assert busy() == "arm m2 new old"


def test_edited_requirements_keep_the_platform_unless_they_name_one(ann, pool):
    machines(pool, TODAY)
    run(ann, pool, elf(183))
    for requirements, hosts in [("Memory > 1", "arm"), ('Arch == "arm64"', "arm m1 m2")]:
        jobs_edit(
            actor=ann,
            pool=pool,
            jobs=jobs_named(pool, ["1"]),
            assignments=[f"Requirements={requirements}"],
        )
        assert busy() == hosts


def test_each_job_of_a_submission_follows_its_own_program(ann, pool):
    machines(pool, TODAY)
    programs = {"a": elf(183), "b": mach_o(X86_64, 10, 13)}
    send(ann, pool, programs, "executable = $(name)", "arguments = 1", "queue 2 name in (a, b)")
    assert busy() == "arm m1"
    assert job("1.1").ad == {}
    assert job_ad(job("1.2"))["JobPlatform"] == "OSX X86_64 10.13"


def test_a_preview_reads_only_the_users_own_uploads_and_names_a_hopeless_platform(ann, bob, pool):
    machines(pool, TODAY)
    run(ann, pool, mach_o(PPC, 10, 3))
    request = request_for({"a": mach_o(PPC, 10, 3)}, "executable = a", "queue")
    assert submission_preview(actor=bob, pool=pool, request=request).warnings == []
    [warning] = submission_preview(actor=ann, pool=pool, request=request).warnings
    assert 'JobPlatform = "OSX PPC 10.3"' in warning.message


def test_the_form_shows_the_platform_and_lets_it_be_changed(ann, pool):
    machines(pool, {"new": TODAY["new"]})

    def preview(**fields):
        form = {"nonce": "n", "kind": "script", "script": "true", "count": 1, "cores": 1}
        return as_user(ann).post(f"{MAIN}/submit/", form | {"priority": 0, "preview": 1} | fields)

    assert "LINUX X86_64, the pool's usual" in words(preview())
    assert "OSX PPC, as declared" in words(preview(platform="OSX PPC"))
    assert "OpSys, Arch" in error_beside(preview(platform='"$(x)'), "platform")
    program = SimpleUploadedFile("a", elf(62, "GLIBC_2.28"))
    assert "LINUX X86_64 2.28, from its executable" in words(
        preview(kind="program", program=program)
    )


def test_the_form_asks_for_a_whole_machine_in_place_of_cores(ann, pool):
    Node(pool)
    form = {"nonce": "n", "kind": "script", "script": "true", "count": 1, "cores": 2, "priority": 0}
    as_user(ann).post(f"{MAIN}/submit/", form | {"scope": "machine"})
    cycle()
    assert Run.objects.get().slot.cpus == 4
