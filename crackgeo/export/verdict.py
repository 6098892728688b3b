"""Sum up a site in a few words, for its report and for the index of all sites."""

import datetime as dt

import pandas as pd
from pydantic import BaseModel

from crackgeo.export.changes import drop_rejected
from crackgeo.export.rendering import render

NEEDS_A_LOOK, NOT_COMPARABLE, OVERDUE = "needs a look", "not comparable", "overdue"
BASELINE, NO_CHANGE = "baseline", "no detectable change"
STATES = (NEEDS_A_LOOK, NOT_COMPARABLE, OVERDUE, BASELINE, NO_CHANGE)  # the most urgent first
MIN_COMPARED_SHARE = 0.5


class Verdict(BaseModel, frozen=True):
    """A site's state when it was last published, with the reasons for it as `finding`."""

    state: str
    finding: str
    unreviewed: int  # how many changes, of any date, have no review
    last_date: dt.date | None  # of the last survey that did not fail
    due_date: dt.date | None  # of the next survey, if the site has `overdue_days`

    def states(self, today: dt.date) -> list[str]:
        """List the states that hold today, the most urgent first. A site may since be overdue."""
        if not self.due_date or today <= self.due_date:
            return [self.state]
        return sorted({self.state, OVERDUE} - {NO_CHANGE}, key=STATES.index)


def format_count(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def describe_survey(name: str, changes: pd.DataFrame) -> str:
    """Say in one sentence what the survey's changes add up to."""
    if changes.empty:
        return f"The survey {name} shows no new or extended crack."
    is_new = changes["growth"] == "new"
    return (
        f"The survey {name} shows {format_count(is_new.sum(), 'new crack')} and "
        f"{(~is_new).sum()} that grew, {changes['added_length_m'].sum():.1f} m in all."
    )


def judge_site(
    surveys: pd.DataFrame, changes: pd.DataFrame, moved: set[str], overdue_days: int | None
) -> Verdict:
    """Judge a site by its `surveys` layer and by the table from `list_changes`.

    `moved` names the surveys in which some ground moved. A change needs a look until someone
    reviews it, however many surveys follow. One in the last survey needs a look until it is
    rejected or sealed.
    """
    placed, failed = surveys[surveys["quality"] != "fail"], surveys[surveys["quality"] == "fail"]
    sentences = [f"The survey {name} failed." for name in failed["survey"]]
    if placed.empty:
        finding = " ".join([*sentences, "There is no usable survey yet."])
        return Verdict(
            state=NOT_COMPARABLE, finding=finding, unreviewed=0, last_date=None, due_date=None
        )

    last = placed.iloc[-1]
    recent = drop_rejected(changes[changes["survey"] == last["survey"]])
    unsealed = int((~recent["review"].isin(["sealed"])).sum())
    unreviewed = int(changes["review"].isna().sum())
    # A failed survey without a date may be the latest one, so it counts as that.
    is_earlier = pd.to_datetime(failed["survey_date"]) < pd.Timestamp(last["survey_date"])
    is_baseline = pd.isna(last["compared_share"])  # it is the first, or the first on a new surface
    saw_too_little = not is_baseline and last["compared_share"] < MIN_COMPARED_SHARE

    if is_baseline:
        sentences.append(f"The survey {last['survey']} is the baseline for those that follow.")
    else:
        sentences.append(describe_survey(last["survey"], recent))
    if len(recent) and not unsealed:
        sentences.append("All of that has been sealed.")
    if saw_too_little:
        sentences.append(f"It saw only {last['compared_share']:.0%} of the ground flown before.")
    if last["survey"] in moved:
        sentences.append("Some of the ground has moved.")
    if unreviewed:
        sentences.append(f"{format_count(unreviewed, 'change')} from all dates still to review.")

    if unreviewed or unsealed or last["survey"] in moved:
        state = NEEDS_A_LOOK
    elif saw_too_little or not is_earlier.all():
        state = NOT_COMPARABLE
    else:
        state = BASELINE if is_baseline else NO_CHANGE
    return Verdict(
        state=state,
        finding=" ".join(sentences),
        unreviewed=unreviewed,
        last_date=last["survey_date"],
        due_date=last["survey_date"] + dt.timedelta(overdue_days) if overdue_days else None,
    )


def render_index(verdicts: dict[str, Verdict], today: dt.date) -> str:
    """Return the HTML page that lists every site by name, with the most urgent ones first."""

    def urgency(name: str) -> tuple[int, str]:
        return STATES.index(verdicts[name].states(today)[0]), name

    sites = [(name, verdicts[name]) for name in sorted(verdicts, key=urgency)]
    return render("index.html", sites=sites, today=today)
