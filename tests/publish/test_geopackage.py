import sqlite3
from contextlib import closing

import pandas as pd
import pyogrio
import pytest

from crackgeo.publish.schema import LAYERS
from crackgeo.simulate.plot import Plot


def schema(path):
    with closing(sqlite3.connect(path)) as database:
        return {
            name: [row[1:3] for row in database.execute(f"PRAGMA table_info({name})")]
            for name in LAYERS
        }


def edit(bench, layer, **values):
    """Save an edit to the layer's first row, as an analyst would."""
    rows = bench[layer]
    for field, value in values.items():
        rows[field] = [value, *rows[field][1:]]
    pyogrio.write_dataframe(rows, bench.store.geopackage, layer)


@pytest.fixture
def site(bench, growing):
    return bench.fly(growing, 0, 1).run()


def test_a_site_without_cracks_has_every_layer_and_field(site, workbench, tmp_path):
    sound = workbench(tmp_path / "sound").fly(Plot((2.5, 2.5), (), surface="slope"), 0, 1).run()
    assert sound["cracks"].empty
    assert not sound.failures
    assert schema(sound.store.geopackage) == schema(site.store.geopackage)
    assert {("survey_date", "DATE"), ("geom", "MULTILINESTRING")} < set(
        schema(sound.store.geopackage)["new_cracks"]
    )
    assert sound["cracks"].crs.to_epsg() == 32649


def test_an_analyst_s_work_survives_the_next_survey(site, growing):
    edit(site, "extended_cracks", review="confirmed", note="=1+1; 'checked' on foot, 裂缝")
    pyogrio.write_dataframe(site["cracks"], site.store.geopackage, "my_own_layer")
    site.fly(growing, 2).run()
    reviewed, fresh = site["extended_cracks"].sort_values("survey").itertuples()
    assert (reviewed.review, reviewed.note) == ("confirmed", "=1+1; 'checked' on foot, 裂缝")
    assert pd.isna([fresh.review, fresh.note]).all()
    (kept,) = site.store.folder.glob("road-edited-*.gpkg")
    assert "my_own_layer" in pyogrio.list_layers(kept)[:, 0]


def test_a_file_that_is_being_edited_is_left_alone(site, growing):
    with closing(sqlite3.connect(site.store.geopackage)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        editor.execute("CREATE TABLE scribbles (text)")
        site.fly(growing, 2).run()
        assert site.written.name.startswith("road-results-")
        assert len(pyogrio.read_dataframe(site.written, "new_cracks")) == 1
        assert editor.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert site.run().written == site.store.geopackage
    assert len(site["new_cracks"]) == 1
