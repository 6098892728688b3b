"""Apply what later surveys found of each change: that it is still there, or that it is gone."""

import pandas as pd

from crackgeo.change.schema import stack_lines
from crackgeo.export.layers import follow_joins, format_ids
from crackgeo.export.schema import CHANGES, WITHDRAWN, Tables

UPHELD = ("confirmed", "sealed")  # an analyst who says either has seen the change
REASONS = {
    False: "The survey {} shows this ground without the crack.",
    True: "The survey {} shows the crack as narrow as it was before.",
}


def name_changes(rows: pd.DataFrame, survey_names: list[str]) -> pd.Series:
    """The `change_id` that each row's `number` and `epoch` stand for."""
    surveys = rows["epoch"].map(dict(enumerate(survey_names))).astype("string")
    return format_ids("C", rows["number"]) + "@" + surveys


def restore_upheld(
    history: Tables, survey_names: list[str], upheld_ids: set[str], lineage: pd.DataFrame
) -> pd.DataFrame:
    """An epoch's known stations, with the withdrawn line that an analyst says is real put back."""
    if "reported" not in history:  # the epoch was made before changes were checked
        return history["known"]
    lines = history["reported"].query("state == 'withdrawn' and base_width_mm.isna()")
    lines = lines[name_changes(lines, survey_names).isin(upheld_ids)]
    numbers = lines["number"].replace(follow_joins(lineage))
    return stack_lines(history["known"], lines.assign(number=numbers, current=True))


def settle_changes(tables: Tables, checks: pd.DataFrame, upheld_ids: set[str]) -> Tables:
    """Fill `seen_again_date`, and move withdrawn changes out of their layers and the totals.

    `checks` holds the ledger's rows for these two events, with the `change_id` that each is about.
    """
    again, gone = (
        checks[checks["event"] == event].astype({"change_id": object}).set_index("change_id")
        for event in ("seen_again", "withdrawn")
    )
    settled, withdrawn = dict(tables), []
    for layer in CHANGES:
        rows = tables[layer]
        rows = rows.assign(
            seen_again_date=again["survey_date"].reindex(rows["change_id"]).to_numpy()
        )
        is_gone = rows["change_id"].isin(gone.index) & ~rows["change_id"].isin(upheld_ids)
        settled[layer] = rows[~is_gone]
        as_new = {"growth": "new", "added_length_m": rows["length_m"]}
        withdrawn.append(
            pd.DataFrame(rows.assign(**as_new) if layer == "new_cracks" else rows)[is_gone]
        )
    rows = pd.concat(withdrawn, ignore_index=True)
    checked = gone.loc[rows["change_id"]]
    settled[WITHDRAWN] = rows.assign(
        withdrawn_date=checked["survey_date"].to_numpy(),
        reason=[
            REASONS[growth == "wider"].format(survey)
            for growth, survey in zip(rows["growth"], checked["survey"], strict=True)
        ],
    )

    # A crack that was nothing but a withdrawn change never existed. Any other did not grow then.
    seen = tables["observations"]
    vanished_ids = rows["crack_id"][
        (rows["growth"] == "new") & ~rows["crack_id"].isin(tables["cracks"]["crack_id"])
    ]
    undone = (seen["crack_id"] + "@" + seen["survey"].astype("string")).isin(rows["change_id"])
    seen = seen.assign(status=seen["status"].mask(undone, "stable"))
    settled["observations"] = seen[~seen["crack_id"].isin(vanished_ids)]
    return settled
