"""No file of the user's is lost, and no secret of theirs leaves the run's config."""

import os
import pickle
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import plants  # noqa: F401 (it registers Flat-v0)
import pytest
from searching import POOR, in_this_process, tune
from toys import Aim, bits, train

import upslope
from upslope import UsageError

URL = "postgres://me:hunter2@db/plant"


@pytest.fixture(autouse=True)
def quick_searches(monkeypatch):
    in_this_process(monkeypatch)


def holding(word):
    return sorted(
        path.as_posix() for path in Path().rglob("*") if path.is_file() and word.encode() in path.read_bytes()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "secret",
    [
        {"env_kwargs": {"db_url": URL}},
        {"env_kwargs": {"db_url": {"all": [URL]}}},
        {"env_kwargs": {"db_url": {URL: 1}}},
        {"eval_env_kwargs": {"db_url": URL}},
        {"wrapper": f"gymnasium.wrappers.RecordEpisodeStatistics(stats_key='{URL}')"},
    ],
)
def test_text_arguments_stay_in_the_config(cli, secret):
    run = train("Flat-v0", steps=64, eval_episodes=2, out="runs/a", **secret)
    train("Flat-v0", steps=64, eval_episodes=2, out="runs/b")
    tune("Flat-v0", steps=40, trials=2, eval_episodes=1, out="runs/s", **secret)
    run.policy.save("p.safetensors")
    Path("p.pickle").write_bytes(pickle.dumps(run.policy))
    assert cli("report", "runs").code == cli("export", "runs/a", "p.c").code == 0
    assert holding("hunter2") == ["runs/a/config.toml", "runs/s/best.toml"]
    assert upslope.evaluate("runs/a", episodes=1).mean_return == 5
    with pytest.raises(UsageError, match="or name its run folder"):
        upslope.evaluate("p.safetensors")


@pytest.mark.slow
def test_numbers_still_travel_and_a_search_still_notices_other_text():
    train("Flat-v0", steps=64, env_kwargs={"pay": 3}, out="a")
    assert upslope.evaluate("a/policy.safetensors", episodes=1).mean_return == 15
    search = partial(tune, "Flat-v0", steps=40, trials=2, eval_episodes=1, out="s")
    assert search(env_kwargs={"db_url": URL}).runs == search(env_kwargs={"db_url": URL}).runs
    with pytest.raises(UsageError, match="holds another search: its env_kwargs"):
        search(env_kwargs={"db_url": "other"})


@pytest.mark.slow
@pytest.mark.parametrize(
    "less", [{"trials": 2}, {"trials": None, "tune_seconds": 1e-6}, {"trials": 4, "tune_seconds": 99}]
)
def test_lesser_bounds_do_not_replace_a_finished_search(less):
    first = tune(Aim, **POOR, trials=4, out="s")
    files = {path.name: path.read_bytes() for path in Path("s").iterdir()}
    again = tune(Aim, **POOR, **less, out="s")
    assert (bits(again), again.settings, again.improved) == (bits(first), first.settings, True)
    assert {path.name: path.read_bytes() for path in Path("s").iterdir()} == files


@pytest.mark.slow
def test_an_extension_never_loses_the_earlier_winner():
    scores, kept = [], set()
    for trials in (2, 3, 4, 5):
        study = tune(Aim, **POOR, trials=trials, out="s")
        scores.append(upslope.evaluate("s", Aim, episodes=1).mean_return)
        kept.add(study.policy.weights.tobytes())
        assert train(Aim, "a2c", config="s/best.toml").policy.weights.tobytes() == study.policy.weights.tobytes()
    assert scores == sorted(scores)
    assert {upslope.load(path).weights.tobytes() for path in Path("s").glob("policy*")} == kept


@pytest.mark.slow
def test_a_run_and_a_search_do_not_share_a_folder():
    tune(Aim, **POOR, trials=2, out="s")
    for name in ("policy.safetensors", "best.toml"):  # as if it were unfinished
        Path("s", name).unlink()
    for options in ({}, {"resume": True}):
        with pytest.raises(UsageError, match="already holds a search"):
            train(Aim, steps=64, out="s", **options)
    train(Aim, steps=64, out="r")
    shutil.copy("s/search.jsonl", "r")
    with pytest.raises(UsageError, match="which no search wrote"):
        tune(Aim, **POOR, trials=2, out="r")


def test_a_file_of_the_users_with_the_records_name_is_kept():
    Path("a").mkdir()
    Path("a/environment.json").write_text("{}")
    with pytest.raises(UsageError, match="is there already"):
        train(Aim, steps=64, out="a")


@pytest.mark.slow
def test_saving_a_policy_keeps_the_results_of_runs_and_searches():
    train(Aim, steps=64, out="r")
    tune(Aim, **POOR, trials=2, out="s")
    other = train(Aim, steps=64, seed=5).policy
    for path in map(Path, ("r/policy.safetensors", "r/best.safetensors", "s/policy.safetensors")):
        result = path.read_bytes()
        with pytest.raises(UsageError, match="result of the run"):
            other.save(path)
        assert path.read_bytes() == result
    for name in ("r/mine.safetensors", "policy.safetensors") * 2:
        other.save(name)
        assert upslope.load(name).weights.tolist() == other.weights.tolist()


def test_a_checkpoint_deletes_only_its_own_blocks():
    train(Aim, "sac", steps=100, hidden=[4], out="a")
    Path("a/checkpoint-blocks").mkdir(exist_ok=True)
    mine = [
        shutil.copy("a/best.safetensors", f"a/checkpoint-blocks/{name}.safetensors") for name in ("my-best", "try-2")
    ]
    upslope.resume("a", env=Aim, steps=200, progress=False)
    assert all(np.isfinite(upslope.load(path).weights).all() for path in mine)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_folder_whose_name_is_not_utf8(python):
    script = """
import os
from upslope.cli import main
name, train = os.fsdecode(b"caf\\xe9"), ["train", "a2c", "CartPole-v1", "--steps", "40"]
print([main(words) for words in ([*train, "--out", name], [*train, "--init", name], ["report", name], ["eval", name])])
"""
    codes = python(script, env=os.environ | {"PYTHONIOENCODING": "utf-8"}).splitlines()[-1]
    assert set(codes) <= set("[], 02")


@pytest.mark.skipif(os.name != "posix", reason="shlex reads as a POSIX shell does")
def test_advice_quotes_the_folder_that_it_names(cli):
    train("Flat-v0", steps=64, out="my run; x")
    Path("my run; x/config.toml").unlink()
    assert shlex.split(cli("resume", "my run; x").err.partition("--init ")[2])[0] == "my run; x/policy.safetensors"
