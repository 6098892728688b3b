"""The installed command, with Prefect's temporary server and a real Dask cluster."""

from importlib.metadata import version

import pytest

from crackgeo.pipeline.store import Store


@pytest.mark.slow
def test_a_catalog_runs_and_one_bad_site_stops_no_other(crackgeo, bench, tiny, tmp_path):
    bench.fly(tiny, 0, 1)
    (tmp_path / "{odd}").mkdir()
    (tmp_path / "{odd}" / "{x} 2026-01-01.tif").write_text("not a raster")
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text(
        "sites:\n  gone: {surveys: gone}\n  '{odd}': {surveys: '{odd}'}\n  road: {surveys: road}\n"
    )

    code, said = crackgeo("check", catalog)
    assert (code, said.count("FAIL"), said.count("  ok ")) == (1, 2, 2)
    assert not (tmp_path / "output").exists()

    code, said = crackgeo("run", catalog)
    assert code == 1
    assert "gone is not a folder" in said
    assert "2026-01-01.tif is damaged" in said
    assert bench.changes() == [("2026-02-01", "longer")]
    assert crackgeo("run", catalog, "--site", "road") == (0, "road: Nothing new.\n")

    backfill = "backfill", catalog, "--site", "road", "--start", "2026-02-01"
    code, said = crackgeo(*backfill, "--redo", "comparison", "--trial")
    assert code == 0
    assert "A trial redid comparison for the surveys from 2026-02-01 to 2026-02-01" in said
    assert "Changes: 1 before and 1 after" in said


def test_it_says_its_version(crackgeo):
    assert crackgeo("--version") == (0, f"crackgeo {version('crackgeo')}\n")


@pytest.mark.slow
def test_only_one_run_works_on_a_site(crackgeo, bench, tiny, tmp_path):
    with Store(tmp_path / "output", "road").lock():
        code, said = crackgeo("run", bench.fly(tiny, 0).surveys, "--output", tmp_path / "output")
    assert (code, "Another run" in said) == (1, True)


@pytest.mark.slow
def test_cuda_without_a_gpu_is_an_error_and_not_a_fallback(crackgeo, tmp_path):
    code, said = crackgeo("detect", tmp_path, "--output", tmp_path / "out", "--device", "cuda")
    assert (code, "no CUDA GPU" in said) == (1, True)


def test_the_demo_overwrites_nobody_s_folder(crackgeo, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text("mine")
    code, said = crackgeo("demo", tmp_path)
    assert (code, "holds other files" in said) == (1, True)
    assert (tmp_path / "data_catalog.yaml").read_text() == "mine"
