"""A site that crackgeo 0.1.0 wrote. tests/fixtures/README.md says what is in it."""

import shutil
import tarfile
from pathlib import Path

import pytest

from crackgeo.core.errors import InputError
from crackgeo.pipeline.artifacts import Artifacts

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "format_1_site.tar.xz"
JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


@pytest.fixture
def old(workbench, tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return workbench(tmp_path)


def lasting_files(bench):
    patterns = "imagery/*/*", "issued/*/*", ".state/history/*/*", ".state/surveys/*/*"
    return {path: path.read_bytes() for one in patterns for path in bench.store.folder.glob(one)}


def assert_reviews_are_kept(bench):
    (change,) = bench["extended_cracks"].itertuples()
    assert (change.change_id, change.review) == (f"C2@{FEBRUARY}", "confirmed")
    reviewed = bench["cracks"].dropna(subset="review")[["crack_id", "review", "note"]]
    assert reviewed.to_numpy().tolist() == [["C1", "rejected", "a joint, 裂缝"]]
    assert not list(bench.store.folder.glob("*-edited-*"))


def test_it_can_be_read_and_checked_without_being_changed(old):
    record = old.store.index.read_bytes()
    assert old.site().layer("cracks").crack_id.tolist() == ["C1", "C2"]
    assert old.site().imagery().survey.to_numpy().tolist() == [JANUARY, FEBRUARY]
    assert [finding.ok for finding in old.site().check()] == [True]
    assert old.store.index.read_bytes() == record


def test_it_takes_a_further_survey_and_keeps_every_id_review_and_issued_report(old):
    files, observations = lasting_files(old), old["observations"]
    assert old.run().touched <= {FEBRUARY}  # at most, its picture is drawn again
    assert old["observations"][observations.columns].equals(observations)
    assert old["surveys"].settings.tolist() == ["crackgeo 0.1.0, pavement"] * 2
    shutil.move(old.surveys.with_name("later") / f"{MARCH}.tif", old.surveys)
    assert old.run().touched == {MARCH}
    assert old["new_cracks"].change_id.tolist() == [f"C3@{MARCH}"]
    assert files.items() <= lasting_files(old).items()
    assert len(list(old.store.folder.glob("issued/*/report.html"))) == 3
    assert_reviews_are_kept(old)


def test_a_backfill_keeps_its_ids_and_reviews(old):
    old.backfill("everything")
    assert_reviews_are_kept(old)
    assert not list(old.store.state.glob("history/*"))


def test_a_migration_that_is_killed_starts_again(old, monkeypatch):
    write_manifest, record = Artifacts.write_manifest, old.store.index.read_bytes()

    def dying(artifacts, artifact, files):
        write_manifest(artifacts, artifact, files)
        if artifact.step == "epoch":
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Artifacts, "write_manifest", dying)
        old.run()
    assert old.store.index.read_bytes() == record
    assert_reviews_are_kept(old.run())


@pytest.mark.parametrize("pattern", [f"imagery/{JANUARY}-*/c0_r0.tif", ".state/crack-ids.parquet"])
@pytest.mark.parametrize("kept_bytes", [0, 3000])
def test_what_was_lost_before_the_migration_is_named(old, pattern, kept_bytes):
    (path,) = old.store.folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    if not kept_bytes:
        path.unlink()
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
        old.run()
