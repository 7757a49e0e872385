import os

import pytest

from matchmaking.classad import ClassAd
from poolweb.cli.destinations import AsSubmitted, Confined, Target


def job(remaps="", folder="/home/ann/work/run1", **more):
    places = {"SubmitFolder": "/home/ann/work", "Iwd": folder}
    return ClassAd({**places, "TransferOutputRemaps": remaps, **more})


@pytest.mark.parametrize(
    ("remaps", "path", "place", "is_cut"),
    [
        ("", "a/b", "run1/a/b", False),
        ("a = out/", "a", "run1/out/a", False),
        ("a = ../all", "a/b", "all/b", False),
        ("a = /home/ann/work/z", "a", "z", False),
        ("a = https://store.example/z", "a", "run1/a", False),
        ("a = /home/ann/workshop/z", "a", "z", True),
        ("a = ../../z", "a", "z", True),
        ("a = /data/z", "a/b/c", "z/b/c", True),
        ("a = /data/", "a", "a", True),
        ("a = ../..", "a/b", "b", True),
        ("a = ..", "a", "unnamed", True),
        ("a = ..\\..\\z", "a", "unnamed", True),
    ],
)
def test_fetch_keeps_the_layout_but_stays_in_its_folder(tmp_path, remaps, path, place, is_cut):
    said = []
    assert Confined(tmp_path, said.append).file(job(remaps), path) == Target(tmp_path, place)
    assert bool(said) == is_cut


def test_fetch_cuts_streams_and_logs_that_lie_outside_to_their_last_name(tmp_path):
    layout = Confined(tmp_path, [].append)
    ad = job(folder="/data", Out="o", Err="/dev/null", UserLog="/var/x/log")
    places = [layout.named_by(ad, name) for name in ("Out", "Err", "UserLog")]
    assert places == [Target(tmp_path, "o"), None, Target(tmp_path, "log")]


def test_a_link_is_followed_only_where_the_users_own_submit_file_names_it(tmp_path):
    work, elsewhere = tmp_path / "work", tmp_path / "elsewhere"
    work.mkdir()
    elsewhere.mkdir()
    (work / "link").symlink_to(elsewhere)
    ad = job("a = link/a", str(work), SubmitFolder=str(work))

    assert AsSubmitted().file(ad, "a").prepared() == elsewhere / "a"
    named_by_job = [AsSubmitted().file(ad, name) for name in ("link", "link/deeper/b")]
    for target in [*named_by_job, Confined(work, [].append).file(ad, "a")]:
        with pytest.raises(OSError, match="symbolic link"):
            target.prepared()
    assert list(elsewhere.iterdir()) == []


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        Target(tmp_path, "pipe").prepared()


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with Target(tmp_path, "a").replaced() as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]
