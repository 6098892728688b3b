"""What a run tells its user."""

from pathlib import Path

from crackgeo.site import chapters
from crackgeo.site.run import SiteRun
from crackgeo.site.store import read_table


def summary(run: SiteRun, written: Path | None) -> str:
    lines = [f"Results are in {written}" if written else "Nothing new."]
    for survey, key in zip(run.surveys, chapters.keys(run.surveys), strict=True) if written else ():
        new, extended, seen = (
            len(read_table(run.store.chapter_folder(key), layer))
            for layer in ("new_cracks", "extended_cracks", "observations")
        )
        found = (
            f"baseline of {seen} cracks"
            if survey is run.surveys[0]
            else f"{new} new, {extended} extended"
        )
        lines.append(f"  {survey.name}: {found}. {survey.reason or ''}".rstrip())
    for name, failure in sorted(run.record.failures.items()):
        kept = " Its earlier results are kept." if name in run.record.surveys else ""
        lines.append(f"  {name} failed: {failure.reason}{kept}")
    return "\n".join(lines)
