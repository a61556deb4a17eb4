"""A run destroys nothing that it did not just write, and a folder that is not whole gets advice that works."""

import contextlib
import os
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from toys import Faulty, Sign, bits, small, train, untimed

import upslope
from upslope.storage.run_folder import RunFolder

resume = partial(upslope.resume, progress=False)
cartpole = partial(small, "CartPole-v1", "a2c")


def halfway(run):
    return run.steps >= 1500


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_refused_with_a_way_on(cli, *command):
    before, result = files_in("a"), cli(*command)
    assert (result.code, files_in("a")) == (2, before)
    policy = re.search(r"--init (\S+)", result.err)[1]
    assert cli("train", "a2c", "CartPole-v1", "--init", policy, "--steps", 1, "--out", "b").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("stop", [None, halfway])
@pytest.mark.parametrize("more", [[], ["--steps", 6000]])
def test_a_run_without_its_checkpoint_is_not_started_again(cli, stop, more):
    cartpole(out="a", on_iteration=stop)
    os.remove("a/checkpoint.safetensors")
    assert_refused_with_a_way_on(cli, "resume", "a", *more)


def test_a_finished_run_does_not_go_back_to_an_earlier_checkpoint(cli):
    cartpole(out="a", on_iteration=halfway)
    shutil.copy("a/checkpoint.safetensors", "earlier")
    resume("a")
    shutil.copy("earlier", "a/checkpoint.safetensors")
    assert_refused_with_a_way_on(cli, "resume", "a")


def test_another_seeds_checkpoint_is_refused(cli):
    cartpole(out="a", on_iteration=halfway)
    cartpole(out="other", seed=6, on_iteration=halfway)
    shutil.copy("other/checkpoint.safetensors", "a")
    assert_refused_with_a_way_on(cli, "resume", "a")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["resume", "a"], ["train", "a2c", "CartPole-v1", "--out", "a", "--resume"]])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("")], ids=["missing", "empty"])
def test_a_folder_without_its_config(cli, command, spoil):
    cartpole(out="a", on_iteration=halfway)
    spoil(Path("a/config.toml"))
    assert_refused_with_a_way_on(cli, *command)


def test_a_run_killed_before_its_first_checkpoint_starts_again_and_keeps_its_best():
    cartpole(out="live", on_iteration=lambda run: halfway(run) and shutil.copytree("live", "a"))
    assert {"policy.safetensors", "checkpoint.safetensors"}.isdisjoint(before := files_in("a"))
    assert bits(resume("a")) == bits(cartpole())
    assert before["best.safetensors"] in [path.read_bytes() for path in Path("a").glob("best-*")]


@pytest.mark.slow
@pytest.mark.parametrize("paused_first", [False, True])
def test_a_run_that_failed_is_resumed_and_its_last_policy_kept(paused_first):
    if paused_first:
        train(Sign, "a2c", steps=2000, out="a", on_iteration=lambda run: True)
    with pytest.raises(ZeroDivisionError):
        train(Faulty, "a2c", steps=2000, out="a", resume=True, skip_check="edited")
    last = Path("a/policy.safetensors").read_bytes()
    assert resume("a", env=Sign, skip_check="edited", on_iteration=lambda run: True).steps == 40 + 40 * paused_first
    assert [path.read_bytes() for path in Path("a").glob("policy-*")] == [last]


def test_a_finished_runs_policies_come_back_from_its_checkpoint():
    cartpole(out="a")
    before = files_in("a")
    os.remove("a/policy.safetensors")
    os.remove("a/best.safetensors")
    resume("a")
    assert files_in("a") == before


def test_rows_deleted_from_the_metrics_leave_a_gap_and_no_repeat(caplog):
    cartpole(out="a", on_iteration=halfway)
    lines = Path("a/metrics.jsonl").read_text().splitlines(True)
    Path("a/metrics.jsonl").write_text("".join(lines[3:]))
    assert untimed(resume("a").history) == untimed(cartpole().history)[3:]
    assert "lacks 3 of the run's rows" in caplog.text


@pytest.mark.parametrize("line", ["{}", '{"steps": "x"}', '{"steps": 1, "entropy": null}', "[" * 5000])
def test_a_damaged_row_is_named(cli, line):
    cartpole(out="a", tensorboard=True, on_iteration=halfway)
    Path("a/metrics.jsonl").write_text(f"{line}\n" + Path("a/metrics.jsonl").read_text())
    for command in ("resume", "report"):
        result = cli(command, "a")
        assert (result.code, "line 1 of" in result.err) == (2, True)


def test_other_programs_files_are_left_alone():
    cartpole(out="other", tensorboard=True)
    Path("a").mkdir()
    shutil.copy(next(Path("other").glob("events.*")), "a")
    for name in ("events.out.tfevents.1700000000.host.1.0", ".download.partial", "notes.txt"):
        Path("a", name).write_text("theirs")
    theirs = files_in("a")
    cartpole(out="a", tensorboard=True, on_iteration=halfway)
    Path("a", f".{'0' * 32}.partial").touch()
    resume("a")
    assert theirs.items() <= files_in("a").items()
    assert (len(list(Path("a").glob("events.*"))), len(list(Path("a").glob(".*.partial")))) == (3, 1)


@pytest.mark.slow
def test_a_file_that_stays_open_elsewhere_does_not_end_the_run(monkeypatch, caplog):
    """As on Windows, where an open file cannot be replaced."""
    held, replace = {"policy.safetensors", "checkpoint.safetensors"}, os.replace

    def unless_held(new, path):
        if Path(path).name in held and Path(path).exists():
            raise PermissionError(13, "Access is denied")
        replace(new, path)

    def let_go(run):
        if halfway(run):
            held.discard("checkpoint.safetensors")

    monkeypatch.setattr(os, "replace", unless_held)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    run = cartpole(out="a", checkpoint_seconds=0, on_iteration=let_go)
    assert caplog.text.count("Another program has") == 2
    assert [path.name for path in Path("a").glob("*.new.*")] == ["policy.new.safetensors"]
    assert np.array_equal(upslope.load("a/policy.new.safetensors").weights, run.policy.weights)
    assert bits(resume("a")) == bits(run)


def test_beginning_again_closes_the_metrics_file_first(tmp_path):
    """Windows will not replace a file that is open."""
    with contextlib.ExitStack() as stack:
        folder = RunFolder(tmp_path, stack)
        folder.begin(None, [])
        first = folder._metrics
        folder.begin(None, [{"steps": 1}])
        folder.log({"steps": 2})
        assert first.closed
    assert (tmp_path / "metrics.jsonl").read_text() == '{"steps": 1}\n{"steps": 2}\n'
