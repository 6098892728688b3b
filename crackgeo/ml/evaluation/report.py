"""A model's scores as a table, a JSON file and plots."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from crackgeo.core.files import write_text
from crackgeo.ml.evaluation.boxes import BACKGROUND, RECALLS
from crackgeo.ml.evaluation.conditions import UNITS
from crackgeo.ml.evaluation.photos import Scores, headline_scores


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on labelled photos. Printed, it is the report of `crackgeo evaluate`."""

    scores: dict[str, Scores]  # by condition, as in scores.json

    @property
    def table(self) -> pd.DataFrame:
        """A row of figures for each `part` (boxes or centre lines) and `subset` of the photos."""
        clean = self.scores["clean"]
        worse = {name: scores for name, scores in self.scores.items() if name != "clean"}
        rows = [("boxes", "all", clean.get("boxes"))]
        for group in ("classes", "views"):
            rows += [("boxes", name, figures) for name, figures in clean.get(group, {}).items()]
        rows += [("boxes", name, scores.get("boxes")) for name, scores in worse.items()]
        rows += [("centre lines", "all", clean.get("lines"))]
        rows += [("centre lines", name, scores.get("lines")) for name, scores in worse.items()]
        scored = [row for row in rows if row[2]]
        index = pd.MultiIndex.from_tuples([row[:2] for row in scored], names=["part", "subset"])
        return pd.DataFrame([figures for *_, figures in scored], index)

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of boxes, with a row for each true class and a column for each predicted one."""
        counts = pd.DataFrame.from_dict(self.scores["clean"].get("confusion", {}), orient="index")
        names = [*sorted({*counts.index, *counts.columns} - {BACKGROUND}), BACKGROUND]
        return counts.reindex(index=names, columns=names).fillna(0).astype(int)

    def __str__(self) -> str:
        clean = self.scores["clean"]
        if not clean:
            return "There is nothing to score: no photo has a label in it."
        lines = [self.table.to_string(na_rep="", float_format="{:.3f}".format, index_names=False)]
        if "cross_view" in clean:
            figures = {"view right": clean["view_accuracy"], **clean["cross_view"]}
            lines.append(", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
        return "\n".join(lines)

    def save(self, folder: Path) -> None:
        """Write scores.json, and each plot that there are scores for."""
        write_text(folder / "scores.json", json.dumps(self.scores, indent=1))
        clean, figures = self.scores["clean"], {}
        if clean:
            figures["conditions"] = plot_conditions(self.scores)
        if "boxes" in clean:
            figures["precision-recall"] = plot_precision_recall(clean)
            figures["confusion"] = plot_confusion(self.confusion)
        if curves := {name: one["levels"] for name, one in self.scores.items() if "levels" in one}:
            figures["degradation"] = plot_degradation(curves)
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=150)


def plain_text(name: str) -> str:
    """Keep Matplotlib from reading a user's class name as a formula."""
    return name.replace("$", r"\$")


def plot_conditions(scores: dict[str, Scores]) -> Figure:
    """Draw the headline scores under each condition as bars."""
    figure = Figure(layout="constrained")
    heights = pd.DataFrame([headline_scores(one) for one in scores.values()], list(scores))
    heights.plot.bar(ax=figure.subplots(), rot=0, ylim=(0, 1))
    return figure


def plot_precision_recall(scores: Scores) -> Figure:
    """Draw each class's precision against its recall."""
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, precision in scores["curves"].items():
        label = f"{plain_text(name)}: {scores['classes'][name]['mAP50']:.2f}"
        axes.plot(RECALLS, precision, label=label)
    axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(title="AP50")
    return figure


def plot_confusion(counts: pd.DataFrame) -> Figure:
    """Draw a confusion matrix, with each row as shares of its true class."""
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, col in np.argwhere(shares):
        text = f"{shares[row, col]:.2f}\n({counts.iat[row, col]})"
        colour = "white" if shares[row, col] > 0.5 else "black"
        axes.text(col, row, text, color=colour, ha="center", va="center", fontsize="small")
    names = [plain_text(name) for name in counts.index]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


def plot_degradation(curves: dict[str, list[Scores]]) -> Figure:
    """Draw the headline scores against the level of each condition, in a panel of its own."""
    figure = Figure(figsize=(2.6 * len(curves), 3), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (name, steps) in zip(panels, curves.items(), strict=True):
        heights = pd.DataFrame(map(headline_scores, steps), [step["level"] for step in steps])
        if not heights.empty:
            heights.plot(ax=axes, marker="o", legend=axes is panels[0])
        axes.set(title=name, xlabel=UNITS[name], ylim=(0, 1))
    return figure
