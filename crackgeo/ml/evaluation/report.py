"""A model's scores as a table, a JSON file and plots."""

import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from crackgeo.core.files import write_text
from crackgeo.ml.evaluation.boxes import RECALLS
from crackgeo.ml.evaluation.photos import Scores


def table(scores: dict[str, Scores]) -> pd.DataFrame:
    clean = scores["clean"]
    rows = {"boxes": clean.get("boxes")}
    for group in ("classes", "views"):
        rows |= {f"  {name}": figures for name, figures in clean.get(group, {}).items()}
    worse = {name: figures for name, figures in scores.items() if name != "clean"}
    rows |= {f"  {name}": figures.get("boxes") for name, figures in worse.items()}
    rows |= {"centre lines": clean.get("lines")}
    rows |= {f"  {name} ": figures.get("lines") for name, figures in worse.items()}
    return pd.DataFrame.from_dict({name: row for name, row in rows.items() if row}, orient="index")


def plot(scores: dict[str, Scores], output: Path) -> None:
    if curves := scores["clean"].get("curves"):
        axes = (figure := Figure(layout="constrained")).subplots()
        for name, precision in curves.items():
            label = f"{name}: {scores['clean']['classes'][name]['mAP50']:.2f}"
            axes.plot(RECALLS, precision, label=label.replace("$", r"\$"))
        axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(title="AP50")
        figure.savefig(output / "precision-recall.png", dpi=150)
    bars = {
        title: {name: one[part][key] for name, one in scores.items() if part in one}
        for title, part, key in (("mAP50", "boxes", "mAP50"), ("Centre-line F1", "lines", "F1"))
    }
    if drawn := {title: heights for title, heights in bars.items() if heights}:
        figure = Figure(layout="constrained")
        pd.DataFrame(drawn).plot.bar(ax=figure.subplots(), rot=0, ylim=(0, 1))
        figure.savefig(output / "conditions.png", dpi=150)


def write_report(scores: dict[str, Scores], output: Path | None) -> str:
    if not scores["clean"]:
        return "There is nothing to score: no photo has a label in it."
    lines = [table(scores).to_string(na_rep="", float_format="{:.3f}".format)]
    if figures := scores["clean"].get("cross_view"):
        figures = {"view right": scores["clean"]["view_accuracy"], **figures}
        lines.append(", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
    if output:
        write_text(output / "scores.json", json.dumps(scores, indent=1))
        plot(scores, output)
        lines.append(f"scores.json and plots are in {output}")
    return "\n".join(lines)
