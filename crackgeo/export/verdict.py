"""A site's state in a few words, for its report and for the page of all sites."""

import datetime as dt

import pandas as pd
from pydantic import BaseModel

from crackgeo.export.changes import standing
from crackgeo.export.rendering import render

STATES = ("needs a look", "not comparable", "overdue", "no detectable change")
MIN_COMPARED_SHARE = 0.5


class Verdict(BaseModel, frozen=True):
    state: str
    finding: str
    unreviewed: int
    last_date: dt.date | None
    due_date: dt.date | None

    def states(self, today: dt.date) -> list[str]:
        if not self.due_date or today <= self.due_date:
            return [self.state]
        return sorted({self.state, "overdue"} - {STATES[-1]}, key=STATES.index)


def format_count(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def verdict_of(
    surveys: pd.DataFrame, changes: pd.DataFrame, moved: set[str], overdue_days: int | None
) -> Verdict:
    """A change needs a look until someone reviews it, however many surveys follow."""
    placed, failed = surveys[surveys["quality"] != "fail"], surveys[surveys["quality"] == "fail"]
    unreviewed = int(changes["review"].isna().sum())
    last = placed.iloc[-1] if len(placed) else None
    recent = standing(changes[changes["survey"] == (last is not None and last["survey"])])
    new = recent["growth"] == "new"
    sentences = [f"The survey {name} failed." for name in failed["survey"]]
    if last is None or len(placed) == 1:
        comparable = False
        sentences.append("There is no earlier survey to compare with yet.")
    else:
        later = failed[~(pd.to_datetime(failed["survey_date"]) < pd.Timestamp(last["survey_date"]))]
        comparable = later.empty and last["compared_share"] >= MIN_COMPARED_SHARE
        sentences.append(
            f"The survey {last['survey']} shows {format_count(new.sum(), 'new crack')} and "
            f"{(~new).sum()} that grew, {recent['added_length_m'].sum():.1f} m in all."
            if len(recent)
            else f"The survey {last['survey']} shows no new or extended crack."
        )
    slid = last is not None and last["survey"] in moved
    sentences += ["Some of the ground has moved."] * slid
    sentences += [f"{format_count(unreviewed, 'change')} from all dates still to review."] * bool(
        unreviewed
    )
    last_date = None if last is None else last["survey_date"]
    return Verdict(
        state=STATES[0 if unreviewed or len(recent) or slid else 3 if comparable else 1],
        finding=" ".join(sentences),
        unreviewed=unreviewed,
        last_date=last_date,
        due_date=last_date + dt.timedelta(overdue_days) if last_date and overdue_days else None,
    )


def index_page(verdicts: dict[str, Verdict], today: dt.date) -> str:
    sites = sorted(
        verdicts.items(), key=lambda site: (STATES.index(site[1].states(today)[0]), site[0])
    )
    return render("index.html", sites=sites, today=today)
