"""The manual's code runs, its commands parse, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest

from upslope.cli.parser import build, with_rule_marked
from upslope.registry import ALGORITHMS, settings_class
from upslope.settings.options import Options
from upslope.training.request import read_request

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_runs(page, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := mock.Mock())
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)  # the blocks assert their own results
    assert wandb.log.called == ("import wandb" in page.read_text())


def test_the_commands_parse(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("upslope ")]
    assert len(commands) > 10
    for words in commands:
        flags = vars(build().parse_args(with_rule_marked(words)))
        if flags.pop("command") == "train":
            flags.pop("seeds", None)
            read_request(flags.pop("env"), flags.pop("algorithm"), flags)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_settings_page_has_every_setting_and_its_default():
    lines = (ROOT / "docs/settings.md").read_text().splitlines()
    for kind in (Options, *map(settings_class, ALGORITHMS)):
        for field in kind.fields():
            rows = [line for line in lines if line.startswith(f"| `{field.name}`") and field.metadata["help"] in line]
            assert any(field.default is None or str(field.default).lower() in row.lower() for row in rows), field.name
