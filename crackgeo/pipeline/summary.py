"""What a run tells its user, and whoever is to be notified."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from crackgeo.core.files import short_digest
from crackgeo.export.schema import CHANGES
from crackgeo.export.verdict import format_count
from crackgeo.pipeline import epochs
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.store import count_rows


@dataclass(frozen=True)
class Outcome:
    survey: str
    quality: str
    cracks: int | None = None
    new: int | None = None
    extended: int | None = None
    remarks: str = ""


@dataclass(frozen=True)
class Notice:
    event: str
    survey: str
    message: str

    @property
    def key(self) -> str:
        return short_digest(self.event, self.survey, self.message)


def outcomes(run: SiteRun) -> list[Outcome]:
    rows = []
    for survey, key in zip(run.surveys, epochs.keys(run.surveys), strict=True):
        folder = run.store.epoch_folder(key)
        cracks, new, extended = (count_rows(folder, n) for n in ("observations", *CHANGES))
        rows.append(
            Outcome(survey.name, survey.quality, cracks, new, extended, survey.reason or "")
        )
    failures = sorted(run.record.failures.items())
    return rows + [Outcome(name, "fail", remarks=failure.reason) for name, failure in failures]


def summary(run: SiteRun, written: Path | None, rows: list[Outcome]) -> str:
    lines = [f"Results are in {written}" if written else "Nothing new."]
    lines = lines if run.surveys or not rows else ["No survey could be processed."]
    for row in rows:
        if row.quality == "fail":
            kept = " Its earlier results are kept." * (row.survey in run.record.surveys)
            lines.append(f"  {row.survey} failed: {row.remarks}{kept}")
        elif written:
            found = f"{row.new} new, {row.extended} extended"
            found = (
                f"baseline of {format_count(row.cracks or 0, 'crack')}" if row is rows[0] else found
            )
            lines.append(f"  {row.survey}: {found}. {row.remarks}".rstrip())
    lines += [f"  {name} is left alone, as it may still be copying." for name in run.copying]
    return "\n".join(lines)


def notices(run: SiteRun, rows: list[Outcome], today: dt.date) -> list[Notice]:
    """What needs attention and has not been announced before."""
    site, verdict, found = run.store.name, run.record.verdict, []
    for row in rows:
        if row.quality == "fail":
            found.append(Notice("survey.failed", row.survey, f"{site}: {row.remarks}"))
        elif row.new or row.extended:
            text = f"{site}: {row.new} new and {row.extended} extended cracks in {row.survey}."
            found.append(Notice("changes.found", row.survey, text))
    if verdict and "overdue" in verdict.states(today):
        text = (
            f"{site} was last surveyed on {verdict.last_date}, and was due by {verdict.due_date}."
        )
        found.append(Notice("survey.overdue", "", text))
    return [notice for notice in found if notice.key not in run.record.announced]
