"""The two tasks written from their descriptions have the costs that are known for them."""

import pytest

from benchmarks.quality import lost_sales, three_bins
from benchmarks.quality.sets import TASKS


def test_lost_sales_has_the_published_optimum():
    assert lost_sales.optimum()[0] == pytest.approx(6.836, abs=1e-3)


def test_three_bins_has_the_known_optimum():
    assert three_bins.optimum()[0] == pytest.approx(0.0689, abs=1e-4)


@pytest.mark.slow
def test_capped_base_stock_has_its_known_cost():
    def order(obs, mask):
        return min(max(29 - int(obs.sum()), 0), 5)

    assert lost_sales.expected_cost(order) == pytest.approx(6.912, abs=1e-3)
    assert -TASKS["lost_sales"].mean_return(order) == pytest.approx(6.912, abs=0.08)  # sampling errs by about 0.03


@pytest.mark.slow
@pytest.mark.parametrize(("module", "error"), [(lost_sales, 0.08), (three_bins, 0.01)])
def test_the_class_costs_what_value_iteration_says_and_the_yardstick_is_that_cost(module, error):
    task, (least, policy) = TASKS[module.__name__.rpartition(".")[2]], module.optimum()
    assert task.mean_return(policy) == pytest.approx(task.yardstick, rel=1e-3)
    assert -task.yardstick == pytest.approx(least, abs=error)
