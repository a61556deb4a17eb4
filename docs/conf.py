"""Sphinx's configuration, for `make docs`. The README is the first page, and the reference comes from the source."""

import importlib
import inspect
import re

import upslope
from upslope.registry import ALGORITHMS, settings_class
from upslope.settings.imitation import SETTINGS, Imitation
from upslope.settings.options import Options
from upslope.settings.search import SearchOptions
from upslope.settings.solve import SolveOptions

project, release = "upslope", upslope.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc, include_patterns = "README", ["*.md", "docs", "docs/*.md"]
exclude_patterns = [".*", "build", "runs"]
html_theme, html_title, html_show_copyright, html_copy_source = "furo", "upslope", False, False
html_show_search_summary = False  # a browser will not fetch excerpts from files on disk
myst_heading_anchors, default_role = 4, "code"
autodoc_inherit_docstrings = False
autodoc_member_order, autodoc_typehints, toc_object_entries_show_parents = "bysource", "none", "hide"

MODULES = ["upslope", "upslope.agents", "upslope.optim", "upslope.losses", "upslope.schedules"]
UNLISTED = "restore, after, labels, shareable, merit"  # members that are not for users


def navigation(readme):
    """A section of the sidebar for each heading under the README's "Manual", with the pages that it links to."""
    for caption, text in re.findall(r"^### (.*)\n([^#]*)", readme.partition("## Manual")[2], re.MULTILINE):
        pages = "\n".join(re.findall(r"\]\((\S+)\.md\)", text))
        yield f"```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```"


def api_reference():
    for name in MODULES:
        module = importlib.import_module(name)
        yield f"## {name}"
        for member in sorted(module.__all__, key=lambda member: (member[0].isupper(), member)):
            thing = getattr(module, member)
            if not inspect.isclass(thing):
                directive = f"autofunction:: {name}.{member}"
            elif issubclass(thing, upslope.Settings):
                directive = f"autoclass:: {name}.{member}(**settings)"
            else:
                made_by_users = name != "upslope" or thing is upslope.NativeEnv
                directive = f"autoclass:: {name}.{member}{'' if made_by_users else '()'}"
                directive += f"\n   :members:\n   :exclude-members: {UNLISTED}"
            yield f"```{{eval-rst}}\n.. {directive}\n```"


def settings_reference():
    tables = {"A run": Options.fields(), "solve": SolveOptions.fields(), "tune": SearchOptions.fields()}
    tables["imitate"] = [field for field in Imitation.fields() if field.name in SETTINGS]
    tables |= {name.upper(): settings_class(name).fields(stored=True) for name in ALGORITHMS}
    for title, fields in tables.items():
        rows = [
            f"| `{field.name}` | {'' if field.default is None else f'`{field.default}`'} | {field.metadata['help']} |"
            for field in fields
        ]
        yield "\n".join([f"## {title}\n", "| name | default | meaning |", "|---|---|---|", *rows])


def add_generated(app, page, source):
    if page == "README":
        source[0] = "\n\n".join([source[0], *navigation(source[0])])
    elif page == "docs/api":
        source[0] = "\n\n".join(["# Python API", "The keywords are under [Settings](settings.md).", *api_reference()])
    elif page == "docs/settings":
        source[0] = "\n\n".join([source[0], *settings_reference()])


def without_field_numbers(app, what, name, thing, skip, options):
    """A named tuple gives a field that has no comment the text "Alias for field number 3"."""
    if type(thing).__name__ == "_tuplegetter" and not skip:
        thing.__doc__ = ""


def setup(app):
    app.connect("source-read", add_generated)
    app.connect("autodoc-skip-member", without_field_numbers)
