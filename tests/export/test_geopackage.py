import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyogrio
import pytest

from crackgeo.export import sqlite_files
from crackgeo.export.schema import LAYERS
from crackgeo.ml.datasets.examples import CRACK
from crackgeo.ml.datasets.reading import read_labels
from crackgeo.ml.simulation.plot import Crack, Plot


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
def site(finished, tmp_path):
    return finished.copy_to(tmp_path / "site")


@pytest.mark.slow
def test_a_site_without_cracks_has_every_layer_and_field(site, workbench, tmp_path):
    sound = workbench(tmp_path / "sound").fly(Plot((2.5, 2.5), (), surface="slope"), 0, 1).run()
    assert sound["cracks"].empty
    assert not sound.failures
    assert schema(sound.store.geopackage) == schema(site.store.geopackage)
    assert {("survey_date", "DATE"), ("geom", "MULTILINESTRING")} < set(
        schema(sound.store.geopackage)["new_cracks"]
    )
    assert sound["cracks"].crs.to_epsg() == 32649


@pytest.mark.slow
def test_an_analyst_s_work_survives_the_next_survey(site, growing):
    edit(site, "extended_cracks", review="confirmed", note="=1+1; 'checked' on foot, 裂缝")
    pyogrio.write_dataframe(site["cracks"], site.store.geopackage, "my_own_layer")
    site.fly(growing, 2).run()
    reviewed, fresh = site["extended_cracks"].sort_values("survey").itertuples()
    assert (reviewed.review, reviewed.note) == ("confirmed", "=1+1; 'checked' on foot, 裂缝")
    assert pd.isna([fresh.review, fresh.note]).all()
    (kept,) = site.store.folder.glob("road-edited-*.gpkg")
    assert "my_own_layer" in pyogrio.list_layers(kept)[:, 0]


@pytest.mark.slow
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


def test_a_review_is_published_at_once_and_stays_visible_if_its_change_goes(site):
    edit(site, "extended_cracks", review="confirmed", note="<script>seen</script>")
    report = site.run().store.folder / "report.html"
    assert "&lt;script&gt;seen" in report.read_text("utf-8")
    (adrift,) = site.run(exclude=[site.name(1)])["unmatched_reviews"].itertuples()
    assert (adrift.review, adrift.geometry.geom_type) == ("confirmed", "Point")
    assert site.run()["unmatched_reviews"].empty
    assert site["extended_cracks"].review.tolist() == ["confirmed"]


@pytest.mark.slow
def test_a_rejected_change_leaves_the_totals_but_hides_no_later_growth(bench):
    plot = Plot((3.4, 3), (Crack.planted((0.6, 1.0), 70, 2.2, (0.4, 0.7, 1), (18,) * 3),))
    edit(bench.fly(plot, 0, 1).run(), "extended_cracks", review="rejected")
    assert "No detectable change" in (bench.run().store.folder.parent / "index.html").read_text()
    page = (bench.fly(plot, 2).run().store.folder / "report.html").read_text("utf-8")
    assert "Needs a look" in page
    table = page.split("Crack length, in metres")[1].split("</table>")[0]
    totals = np.array(re.findall(r">(-?\d+\.\d\d)<", table), float).reshape(3, 7)
    assert totals[:, 2] == pytest.approx([0, 0, 0.66], abs=0.06)
    assert totals[:, :6].sum(axis=1) == pytest.approx(totals[:, 6])
    assert totals[1:, 0].tolist() == totals[:2, 6].tolist()
    assert len(list(bench.store.folder.glob("issued/*/report.html"))) == 2


def test_reviews_can_be_trained_on(site):
    edit(site, "extended_cracks", review="confirmed")
    (example,) = read_labels([site.store.geopackage], None, "")
    image, mask = example.image(), example.mask()
    assert image[mask == CRACK].mean() < 0.6 * image[mask == 0].mean()


def test_a_saved_project_is_kept_and_a_locked_file_is_not_replaced(site, monkeypatch):
    (site.store.folder / "road.qgz").write_text("my layouts")
    before = site.store.geopackage.read_bytes()
    monkeypatch.setattr(sqlite_files, "LOCK_PATIENCE_S", 0)
    with site.editor() as saving:
        saving.execute("BEGIN EXCLUSIVE")
        assert site.run(overdue_days=9).written.name.startswith("road-results-")
    assert site.store.geopackage.read_bytes() == before
    assert [path.read_text() for path in site.store.folder.glob("*-edited-*")] == ["my layouts"]


def test_it_has_no_journal_and_a_site_whose_surveys_all_fail_still_says_so(bench):
    (bench.surveys / "2026-01-01.tif").write_text("no")
    assert bench.run()["surveys"].quality.tolist() == ["fail"]
    assert bench.store.geopackage.read_bytes()[18:20] == b"\x01\x01"  # not WAL
    assert "Not comparable" in (bench.store.folder / "report.html").read_text("utf-8")


def test_reviews_saved_in_an_open_file_are_read_and_the_run_says_where_the_results_are(small):
    with small.editor() as qgis:
        qgis.execute("PRAGMA journal_mode=WAL")
        for review in ("rejected", None, "rejected"):
            small.review("cracks", "C1", review, editor=qgis).run()
            assert small.site().layer("cracks").review.fillna("").iloc[0] == (review or "")
        beside = small.written
        assert f"Nothing new. The current results are in {beside}" in small.run().said
    assert small.run().written == small.store.geopackage
    assert small["cracks"].review[0] == "rejected"


def test_a_file_that_comes_back_from_the_field_adds_its_reviews_and_erases_none(small, tmp_path):
    tablet = shutil.copyfile(small.store.geopackage, tmp_path / "road.gpkg")
    small.review("cracks", "C1", "confirmed").run()
    with small.editor(tablet) as qfield:
        qfield.execute("PRAGMA journal_mode=WAL")
        small.review("cracks", "C2", "sealed", editor=qfield)
        for path in tmp_path.glob("road.gpkg*"):
            shutil.copyfile(path, small.store.folder / path.name)
    assert small.run().site().layer("cracks").review.tolist() == ["confirmed", "sealed"]
    assert not list(small.store.folder.glob("*-edited-*"))


def test_an_editor_that_leaves_no_trace_can_still_save_after_a_run(small, tiny):
    """On a network share, QGIS keeps no write-ahead log."""
    (change_id,) = small["extended_cracks"].change_id
    with small.editor() as qgis:
        (row,) = qgis.execute("SELECT fid FROM extended_cracks").fetchone()
        assert small.fly(tiny, 3).run().written == small.store.geopackage
        qgis.execute("UPDATE extended_cracks SET review = 'confirmed' WHERE fid = ?", [row])
    reviewed = small.run()["extended_cracks"].dropna(subset="review")
    assert reviewed.change_id.tolist() == [change_id]


def test_a_geopackage_that_is_no_database_is_kept_and_made_again(small):
    small.store.geopackage.write_bytes(b"half of a download" * 100)
    assert len(small.run(overdue_days=9)["cracks"]) == 2
    (kept,) = small.store.folder.glob("road-edited-*.gpkg")
    assert kept.read_bytes().startswith(b"half of a download")


def test_row_ids_fit_in_32_bits(finished_three):
    with finished_three.editor() as database:
        for layer in ("cracks", "new_cracks", "extended_cracks"):
            assert 0 < database.execute(f"SELECT max(fid) FROM {layer}").fetchone()[0] < 2**31


def test_each_survey_s_rows_are_issued_once(finished_three):
    issued = sorted(finished_three.store.folder.glob("issued/*/road.gpkg"))
    surveys = [sorted(set(pyogrio.read_dataframe(path, "observations").survey)) for path in issued]
    assert surveys == [["2026-01-01", "2026-02-01"], ["2026-03-01"]]
