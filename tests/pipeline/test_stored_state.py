"""Missing, damaged and foreign files are remade or named, and never deleted."""

import shutil
from dataclasses import replace

import pytest

from crackgeo.api.site import open_site
from crackgeo.core.errors import InputError
from crackgeo.ml.simulation.plot import Plot
from crackgeo.pipeline.artifacts import Artifacts, Recipe

JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def first_patch(bench):
    (path,) = bench.store.folder.glob(f"imagery/{JANUARY}-*/c0_r0.tif")
    return path


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def test_a_key_follows_every_part_of_its_recipe():
    recipe = Recipe(step="a", version=1, inputs={"x": "1"}, settings={"y": "1"})
    changes = {"step": "b", "version": 2, "inputs": {"x": "2"}, "settings": {}, "revision": 1}
    others = [recipe.model_copy(update={name: value}) for name, value in changes.items()]
    assert len({one.artifact().key for one in (recipe, recipe, *others)}) == 1 + len(changes)


def test_only_the_files_that_a_manifest_lists_are_removed(tmp_path):
    artifacts = Artifacts(tmp_path)
    artifact = Recipe(step="a", version=1, inputs={}, settings={}).artifact()
    with artifacts.making(artifact) as folder:
        (folder / "ours").write_text("1")
        (folder / "edited").write_text("2")
        assert not artifacts.is_intact(artifact)
    assert artifacts.is_intact(artifact)
    (folder / "edited").write_text("by hand")
    (folder / "theirs").write_text("3")
    assert artifacts.damaged_files(artifact) == [folder / "edited"]
    artifacts.remove_all_but([])
    assert sorted(path.name for path in folder.iterdir()) == ["edited", "theirs"]


def test_results_without_their_state_are_refused_and_left_whole(small):
    (small.surveys / f"{JANUARY}.tif").unlink()
    shutil.rmtree(small.store.state)
    before = contents(small.store.folder)
    with pytest.raises(InputError, match=r"Copy the hidden folder \.state"):
        small.run()
    assert before.items() <= contents(small.store.folder).items()


def test_imagery_that_the_state_does_not_know_is_never_deleted(small):
    record = small.store.load()  # as if restored from a backup that predates the second survey
    del record.surveys[FEBRUARY]
    small.store.save(record)
    (small.surveys / f"{FEBRUARY}.tif").unlink()
    before = contents(small.store.folder / "imagery")
    assert small.run()["surveys"].survey.tolist() == [JANUARY]
    assert contents(small.store.folder / "imagery") == before


@pytest.mark.parametrize("surveys", [(0,), (0, 1)])
@pytest.mark.slow
def test_another_place_under_the_same_names_is_no_correction(bench, finished_tiny, tiny, surveys):
    site = (
        finished_tiny.copy_to(bench.surveys / "copy") if 1 in surveys else bench.fly(tiny, 0).run()
    )
    imagery, cracks = contents(site.store.folder / "imagery"), site["cracks"]
    site.fly(replace(tiny, seed=9, cracks=(), surface="slope"), *surveys, error_m=(900, 0)).run()
    assert sorted(site.failures) == [site.name(survey) for survey in surveys]
    assert contents(site.store.folder / "imagery") == imagery
    assert site["cracks"].equals(cracks)


@pytest.mark.parametrize(
    "damage",
    [
        lambda bench: first_patch(bench).unlink(),
        lambda bench: cut_short(first_patch(bench)),
        lambda bench: shutil.rmtree(bench.store.folder / "imagery"),
        lambda bench: next(bench.store.state.glob("detection/*/stations.parquet")).unlink(),
        lambda bench: cut_short(next(bench.store.state.glob("epoch/*/known.parquet"))),
    ],
    ids=["lost patch", "short patch", "no imagery", "lost detections", "short epoch"],
)
def test_damaged_files_are_remade_as_they_were(small, damage):
    before = {
        path: data
        for path, data in contents(small.store.folder).items()
        if path.suffix in (".tif", ".parquet") and "ids" not in path.name
    }
    damage(small)
    assert not all(finding.ok for finding in small.site().check())
    assert not small.run().failures
    assert before.items() <= contents(small.store.folder).items()


def test_a_damaged_patch_is_set_aside(small):
    first_patch(small).write_bytes(b"someone else's")
    small.run()
    assert list(contents(small.store.state / "damaged").values()) == [b"someone else's"]


def test_a_lost_patch_of_an_archived_survey_is_named_and_no_other_survey_is_blamed(small, tiny):
    (patch := first_patch(small)).unlink()
    (small.surveys / f"{JANUARY}.tif").unlink()
    published = small.fly(tiny, 2).store.geopackage.read_bytes()
    for work in (small.run, small.backfill, small.site().imagery):
        with pytest.raises(InputError, match="is missing or damaged") as refusal:
            work()
        assert str(patch) in str(refusal.value)
    assert small.store.geopackage.read_bytes() == published
    assert small.run(exclude=[JANUARY]).changes() == [(MARCH, "new")]


@pytest.mark.parametrize("pattern", ["ids/*/crack-ids.parquet", "reviews.json"])
def test_what_cannot_be_remade_is_named(small, pattern):
    small.review("cracks", "C1", "rejected").run()
    (lost,) = small.store.state.glob(pattern)
    lost.unlink()
    with pytest.raises(InputError, match=f"{lost.name} .* from a backup"):
        small.run()


@pytest.mark.slow
def test_a_folder_s_surface_is_remembered(bench):
    plot, output = Plot((2, 2), (), surface="slope"), bench.store.folder.parent
    open_site(bench.fly(plot, 0).surveys, output=output, surface="slope").update()
    site = open_site(bench.fly(plot, 1).surveys, output=output)
    assert "backfill" not in site.update().message
    assert site.surface == "slope"
    assert site.layer("surveys").model.str.startswith("lcfnet").tolist() == [True, True]
