import json
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from upslope.quoting import quote, quote_json

AWKWARD = st.text("a \\\"'$`!%^&|<>;*~é")


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@given(AWKWARD)
def test_a_posix_shell_reads_back_what_was_quoted(text):
    line = f"printf '%s\\n' {quote(text, windows=False)} {quote_json({text: [text]})}"
    word, mapping = subprocess.check_output(["sh", "-c", line]).decode().splitlines()
    assert (word, json.loads(mapping)) == (text, {text: [text]})


@given(AWKWARD)
def test_json_holds_nothing_that_cmd_acts_on(text):
    quoted = quote_json({"note": text})
    assert not set(quoted) & set("%^&|<>!")
    assert quoted == subprocess.list2cmdline(shlex.split(quoted))  # Python's own quoting for Windows


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"runs\a-1", r"runs\a-1"),
        (r"C:\R&D\my runs", r'"C:\R&D\my runs"'),
        ("my runs\\", r'"my runs\\"'),
        ("%TEMP%", '""^%"TEMP"^%""'),
    ],
)
def test_paths_for_cmd(word, quoted):
    assert quote(word, windows=True) == quoted
