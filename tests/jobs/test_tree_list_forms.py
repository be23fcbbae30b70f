"""A simulated tree list, saved in any combination of forms, gives the right mean or a stop."""

import pytest
from tree_list_forms import save_list

from standwise.commands.plots import StemOptions
from standwise.errors import StandwiseError
from standwise.jobs.stems.areas import ListedPlots
from standwise.jobs.stems.plot_values import compute_plot_values
from standwise.jobs.stems.tree_list import read_tree_list

LIST_COUNT, BATCH_SIZE = 2000, 250


def compute_mean(path, options):
    options = StemOptions(**options)
    values = compute_plot_values(read_tree_list(path, options), options, ListedPlots())
    return values.plots["agb_mg_ha"].mean()


@pytest.mark.parametrize("first_seed", range(0, LIST_COUNT, BATCH_SIZE))
def test_no_form_gives_a_wrong_mean_and_no_clean_list_stops(tmp_path, first_seed):
    path, result_count = tmp_path / "trees.csv", 0
    for seed in range(first_seed, first_seed + BATCH_SIZE):
        saved = save_list(seed)
        path.write_text(saved.text, encoding="utf-8")
        try:
            mean = compute_mean(path, saved.options)
            result_count += bool(saved.faults)
        except StandwiseError as error:
            assert saved.faults, f"{saved.description}: {error}"
            if first_seed:
                continue
            mean = compute_mean(path, saved.options | saved.answers)
        # Converted values are rounded to a tape's precision.
        assert mean == pytest.approx(saved.expected_mg_ha, rel=0.01), saved.description
    assert result_count > BATCH_SIZE / 10, "the evidence should settle many forms without a stop"
