from types import SimpleNamespace

import pytest
from hypothesis import settings

import standwise
from standwise import simulation
from standwise.io.writing import simulated

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def forest(tmp_path_factory):
    """A simulated forest of 16 ha at 1 m, as files, with 60 plots of 400 m²."""
    folder = tmp_path_factory.mktemp("forest")
    grown = simulation.grow_forest(400, seed=1)
    view, plots = simulation.render(grown, 1.0), simulation.survey(grown, 60, seed=1)
    made = SimpleNamespace(grown=grown, view=view, plots=plots, folder=folder)
    made.image, made.sheet, made.chm = (
        folder / "image.tif",
        folder / "plots.csv",
        folder / "chm.tif",
    )
    simulated.write_image(made.image, view, grown)
    simulated.write_plots(made.sheet, plots)
    simulated.write_raster(made.chm, view.canopy_height[None], 1.0, grown, ("chm",))
    made.options = {"target": "agb_mg_ha", "plot_radius": plots.radius_m, "model": "rf:trees=40"}
    return made


@pytest.fixture(scope="session")
def mapped(forest):
    """The result of `biomass` on that forest, with the default features."""
    output = forest.folder / "mapped"
    return standwise.biomass(forest.image, forest.sheet, output=output, **forest.options)
