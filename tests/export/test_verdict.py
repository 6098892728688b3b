import datetime as dt

import pandas as pd
import pytest

from crackgeo.export.verdict import judge_site, render_index

MARCH, MAY, JUNE = dt.date(2026, 3, 1), dt.date(2026, 5, 1), dt.date(2026, 6, 1)
BASELINE, REPEAT = ("march", MARCH, "pass", None), ("may", MAY, "pass", 0.9)


def judge(surveys, reviews=(), moved=(), overdue_days=None):
    """`reviews` has a survey and a review for each change."""
    surveys = pd.DataFrame(surveys, columns=["survey", "survey_date", "quality", "compared_share"])
    changes = pd.DataFrame(reviews, columns=["survey", "review"])
    changes = changes.assign(growth="new", added_length_m=1.0)
    return judge_site(surveys, changes, set(moved), overdue_days)


@pytest.mark.parametrize(
    ("surveys", "state", "reason"),
    [
        ([BASELINE], "baseline", "march is the baseline"),
        ([BASELINE, ("may", MAY, "pass", None)], "baseline", "may is the baseline"),
        ([BASELINE, REPEAT], "no detectable change", "no new or extended crack"),
        ([BASELINE, ("may", MAY, "warn", 0.3)], "not comparable", "only 30% of the ground"),
        ([BASELINE, ("may", MAY, "fail", None)], "not comparable", "may failed"),
        ([BASELINE, REPEAT, ("x", None, "fail", None)], "not comparable", "x failed"),
        ([BASELINE, REPEAT, ("x", MARCH, "fail", None)], "no detectable change", "x failed"),
        ([("may", MAY, "fail", None)], "not comparable", "no usable survey"),
    ],
)
def test_each_state_comes_with_its_reason(surveys, state, reason):
    verdict = judge(surveys)
    assert verdict.state == state
    assert reason in verdict.finding


@pytest.mark.parametrize(
    ("reviews", "state"),
    [
        ([("may", None)], "needs a look"),
        ([("june", "confirmed")], "needs a look"),
        ([("june", "sealed"), ("june", "confirmed")], "needs a look"),
        ([("june", "sealed"), ("june", "rejected")], "no detectable change"),
        ([("may", "confirmed")], "no detectable change"),
    ],
)
def test_a_change_needs_a_look_until_it_is_dealt_with(reviews, state):
    assert judge([BASELINE, REPEAT, ("june", JUNE, "pass", 1.0)], reviews).state == state


def test_the_index_puts_urgent_sites_first_and_says_when_a_survey_was_due():
    verdicts = {
        "calm": judge([BASELINE, REPEAT]),
        "late": judge([BASELINE, REPEAT], overdue_days=10),
        "sliding": judge([BASELINE, REPEAT], moved=["may"]),
    }
    page = render_index(verdicts, JUNE)
    assert page.index("sliding") < page.index("late/") < page.index("calm")
    assert "was due by 2026-05-11" in page
