"""What a backfill makes different: the reported changes before it and after it."""

import numpy as np
import pandas as pd

from crackgeo.export import reviews
from crackgeo.pipeline.state import SiteState

COLUMNS = ["change_id", "kind", "length_m"]
SAME_LENGTH_M = 0.01
LISTED = 20


def reported_changes(state: SiteState) -> pd.DataFrame:
    """List the history's changes by `change_id`, with their `kind` and metres of added crack."""
    rows = []
    for survey in state.surveys:
        epoch = survey.artifacts.get("epoch")
        if epoch and not state.damaged_files(epoch):
            new = state.store.artifacts.read_table(epoch, "new_cracks")
            extended = state.store.artifacts.read_table(epoch, "extended_cracks")
            rows += [
                (f"C{one.number}@{survey.name}", "new", one.length_m) for one in new.itertuples()
            ]
            rows += [
                (f"C{one.number}@{survey.name}", one.growth, one.added_length_m)
                for one in extended.itertuples()
            ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"length_m": float}).set_index("change_id")


def find_differences(
    before: pd.DataFrame, after: pd.DataFrame, log: list[reviews.Entry]
) -> pd.DataFrame:
    """Return a row for each change of either history, with how it differs.

    The columns are `change_id`, `difference` (`added`, `removed`, `altered` or `same`),
    `kind_before`, `kind_after`, `length_before_m`, `length_after_m` and the analyst's `review`.
    """
    before, after = (
        table.set_axis([f"kind_{when}", f"length_{when}_m"], axis=1)
        for table, when in ((before, "before"), (after, "after"))
    )
    both = before.join(after, how="outer")
    resized = (both["length_after_m"] - both["length_before_m"]).abs() >= SAME_LENGTH_M
    rules = {
        "added": both["kind_before"].isna(),
        "removed": both["kind_after"].isna(),
        "altered": resized | (both["kind_before"] != both["kind_after"]),
    }
    both.insert(0, "difference", np.select(list(rules.values()), list(rules), "same"))
    verdicts = {entry.id: entry.review for entry in log}
    return both.assign(review=[verdicts.get(change_id) for change_id in both.index]).reset_index()


def describe_differences(table: pd.DataFrame) -> list[str]:
    """Give the totals before and after, and a line for each of the first changes that differ."""
    counts = table[["kind_before", "kind_after"]].count()
    metres = table[["length_before_m", "length_after_m"]].sum()
    lines = [
        f"Changes: {counts.iloc[0]} before and {counts.iloc[1]} after. "
        f"Added crack: {metres.iloc[0]:.2f} m before and {metres.iloc[1]:.2f} m after."
    ]
    differing = table[table["difference"] != "same"]
    for row in differing[:LISTED].itertuples():
        sides = (row.kind_before, row.length_before_m), (row.kind_after, row.length_after_m)
        sizes = " -> ".join(f"{kind} {m:.2f} m" for kind, m in sides if pd.notna(kind))
        review = f", reviewed as {row.review}" if pd.notna(row.review) else ""
        lines.append(f"  {row.difference} {row.change_id}: {sizes}{review}")
    if len(differing) > LISTED:
        lines.append(f"  and {len(differing) - LISTED} more")
    return lines if len(differing) else [*lines, "No change differs."]
