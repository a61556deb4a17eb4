"""Every code block of the manual runs, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from upslope import registry
from upslope.cli.parser import build, with_rule_marked

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# Commands run on small budgets: the later of two flags counts.
SMALL = {
    "train": "--steps 2000 --eval-episodes 3",
    "resume": "--steps 4000",
    "solve": "--seconds 2 --workers 1",
    "tune": "--trials 2 --eval-episodes 2 --workers 1",
    "imitate": "--steps 500 --updates 100 --eval-episodes 3",
    "eval": "--episodes 10",
    "stress": "--episodes 3",
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_upslope(words, cli):
    flags = vars(build().parse_args(with_rule_marked(words)))  # as they are written
    small = SMALL.get(words[0], "").split()
    small += ["--steps", "500"] * (words[0] == "tune" and "rule" not in flags) + ["--seeds", "2"] * ("seeds" in flags)
    result = cli(*words, *small)
    may_fall_short = "require" in flags and "Traceback" not in result.err
    assert result.code == 0 or (result.code == 1 and may_fall_short), result.err


def run_command(line, cli):
    program, *words = shlex.split(line)
    if program == "upslope":
        run_upslope(words, cli)
    elif program == "pip":  # which would need a package index
        assert words == ["install", "."]
        assert "upslope" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    elif words == ["examples/house/heating.py"]:
        runpy.run_path(words[0])["main"](seconds=2)
    else:
        if program == "cc" and not shutil.which("cc"):
            pytest.skip("there is no C compiler")
        start = {"python": [sys.executable], "pythonfmu": [sys.executable, "-m", "pythonfmu"]}.get(program, [program])
        subprocess.run([*start, *words], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, cli, monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("*.fmu"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setitem(sys.modules, "wandb", wandb := mock.Mock())
    names = {}
    with mock.patch.dict(registry.ALGORITHMS):
        for language, block in blocks(page):
            if named := re.match(r"(?:#|/\*) (\w+\.\w+)\b", block):
                Path(named[1]).write_text(block)
            elif language == "sh":
                for line in block.replace("\\\n", "").splitlines():
                    run_command(line, cli)
            else:
                assert language == "python"
                exec(compile(block, page.name, "exec"), names)  # the blocks assert their own results
    assert wandb.log.called == ("import wandb" in page.read_text(encoding="utf-8"))


def test_the_demo_is_the_readmes_route():
    def solving(text):
        return re.search(r"upslope solve .*", text.replace("\\\n", ""))[0].replace("build/demo", "runs/tank").split()

    assert solving((ROOT / "Makefile").read_text()) == solving((ROOT / "README.md").read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_pages_that_the_code_names_exist():
    sources = [path for folder in ("src", "examples", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
