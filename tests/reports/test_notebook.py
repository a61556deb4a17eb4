"""Results and progress in a Jupyter kernel."""

import base64
import re
from xml.etree import ElementTree

import nbclient
import nbformat
import pytest
from toys import Constant, train

import upslope

CELLS = [
    "import upslope\nrun = upslope.train('CartPole-v1', steps=20_000, against='random')\nrun",
    "run.policy",
    "upslope.evaluate(run.policy, episodes=300)",
    "upslope.stress(run.policy, episodes=3)",
    "upslope.tune('CartPole-v1', lambda obs, at=9.0: int(obs[3] > at), search={'at': (-1, 1)}, trials=3, workers=1)",
    "upslope.solve('CartPole-v1', steps=20_000, workers=1)",
]


@pytest.mark.slow
def test_a_real_kernel_shows_each_result_and_a_live_bar():
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.NotebookClient(book, kernel_name="python3").execute()
    for cell, word in zip(
        book.cells, ["mean return", "action space", "300 episodes", "delay", "of the gain", "lead"], strict=True
    ):
        shown = cell.outputs[-1].data
        assert "<table>" in shown["text/html"]
        assert word in shown["text/html"]
        assert len(shown["text/plain"]) < 1200
    assert "Warning" not in str([each.text for cell in book.cells for each in cell.outputs if "text" in each])
    (bar,) = (each.data for each in book.cells[0].outputs if each.output_type == "display_data")
    assert '<progress value="1.000">' in bar["text/html"]
    assert not any("%  " in each.text for each in book.cells[0].outputs if each.output_type == "stream")


def test_an_evaluation_prints_its_mean_and_not_every_return():
    result = upslope.evaluate("random", lambda: Constant(7, reward=0.5), 1000, against={"other": "random"})
    assert "3.5" in repr(result)
    assert len(repr(result)) < 300
    assert re.search(r"mean return</th><td>3.5</td><td>3.5</td>", result._repr_html_())


def test_names_stay_text():
    name = "<script>$x$</script>"
    html = upslope.evaluate("random", Constant, 2, against={name: "random"})._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;$x$" in html


def test_a_run_draws_a_curve_for_each_return():
    run = train("CartPole-v1", steps=4000, eval_episodes=2, eval_every=1000, against="random")
    picture = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]*)", run._repr_html_())[1]))
    assert len(picture.findall("{*}path")) == 3
    assert "<img" not in train("Pendulum-v1", "a2c", steps=1)._repr_html_()  # no episode has ended


def test_a_policy_shows_its_certificate_only_while_it_holds():
    policy = train(Constant, steps=100, eval_episodes=10, require="length <= 5", frame_stack=2).policy
    assert "length &lt;= 5</th><td>met" in policy._repr_html_()
    assert "policy.session()" in policy._repr_html_()
    policy.weights[0] += 1
    assert "length" not in policy._repr_html_()
