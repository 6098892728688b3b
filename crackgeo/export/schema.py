"""The published layers, and each field's type, unit and meaning. Other programs rely on the names.

To publish a new field, declare it in `FIELDS`, list it in its layer in `LAYERS`, and give that
layer's table a column of the same name. A field whose column is missing is published as NULL.
"""

from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

Tables: TypeAlias = dict[str, pd.DataFrame]  # the rows of each layer, by the layer's name

# These are the NumPy dtypes from which GDAL makes each type of field.
TEXT, REAL, DATE, FLAG = "object", "float64", "datetime64[D]", "bool"
# A field's name ends with its unit. The first suffix that fits is the one that counts.
UNITS = {"_mm_per_day": "mm/day", "_mm": "mm", "_m2": "m²", "_m": "m", "_deg": "°"}


def split_unit(name: str) -> tuple[str, str]:
    """Split `width_mm` into `width` and `mm`. A name without a unit gets an empty one."""
    for suffix, unit in UNITS.items():
        if name.endswith(suffix):
            return name.removesuffix(suffix), unit
    return name, ""


@dataclass(frozen=True)
class Field:
    """One column, which means the same in every layer that has it."""

    name: str
    dtype: str
    meaning: str

    @property
    def unit(self) -> str:
        return split_unit(self.name)[1]


@dataclass(frozen=True)
class Layer:
    """One table of the GeoPackage. `geometry` is GDAL's name for its type, if it has one."""

    description: str
    geometry: str | None
    field_names: tuple[str, ...]

    @property
    def fields(self) -> dict[str, str]:
        """The dtype of each field, in the published order."""
        return {name: FIELDS[name].dtype for name in self.field_names}


def by_name(*fields: Field) -> dict[str, Field]:
    return {field.name: field for field in fields}


FIELDS = by_name(
    # Ids
    Field("crack_id", TEXT,
          "The crack, such as `C12`. An id is never reused, and when cracks join the older id "
          "goes on. In `detections` it is the crack with the most line in the box."),
    Field("change_id", TEXT, "The change, as its crack and its survey, such as `C12@2026-05-04`."),
    Field("area_id", TEXT, "The distress area, such as `A3`. It is the same in every survey."),
    Field("parent_id", TEXT,
          "In a join, the crack whose id ended. In a split, the crack that `crack_id` came from."),
    Field("id", TEXT, "The `crack_id` or `change_id` that the review was made on."),
    # Time
    Field("survey", TEXT, "The survey's name, which is that of its file or folder."),
    Field("survey_date", DATE, "The day on which the survey was flown."),
    Field("last_absent_date", DATE, "The last survey that showed this ground without the change."),
    Field("seen_again_date", DATE,
          "The first later survey that showed the change still there. It is NULL until one does."),
    Field("withdrawn_date", DATE, "The later survey that showed the change to be gone."),
    Field("first_seen", DATE, "The first survey in which the crack was traced."),
    Field("last_seen", DATE, "The last survey in which the crack was traced."),
    Field("since_date", DATE, "The survey from which the movement is measured."),
    # Size and shape
    Field("length_m", REAL,
          "The length on the map, branches included. In `sections` it is that of all the "
          "section's open cracks."),
    Field("surface_length_m", REAL, "The length over the terrain, where the terrain is known."),
    Field("width_mm", REAL, "The median width. It is NULL for a crack under 3 pixels wide."),
    Field("width_below_mm", REAL,
          "For a crack too fine to measure, the width that it is narrower than."),
    Field("max_width_mm", REAL,
          "The greatest width, after a running median along the crack has removed spikes. It is "
          "NULL under 3 pixels."),
    Field("cut", FLAG, "Whether the crack reaches the edge of the imagery, and so may be longer."),
    Field("azimuth_deg", REAL,
          "The bearing of the crack's main axis, from 0 to 180, clockwise from grid north."),
    Field("form", TEXT,
          "`penetrative` (one unbroken line), `discontinuous` (several pieces), `branched`, or "
          "`cross-linked` (with a loop or a crossing)."),
    Field("area_m2", REAL, "The area on the map of the detector's merged boxes."),
    # Change
    Field("status", TEXT,
          "What the survey showed of the crack or area. In `cracks` it is the last survey's "
          "status."),
    Field("growth", TEXT,
          "How the crack grew: `longer`, `wider` or `both`. In `withdrawn_changes` it may also be "
          "`new`."),
    Field("added_length_m", REAL, "The length that was added. It is 0 if the crack only widened."),
    Field("width_change_mm", REAL, "The median widening of the stretch that widened."),
    Field("growth_mm_per_day", REAL,
          "The added length, divided by the days since that ground was last seen uncracked."),
    Field("widening_mm_per_day", REAL,
          "The widening, divided by the days since the width that it is counted from."),
    Field("opening_mm", REAL,
          "How far the crack's two sides moved apart since the last survey that showed them."),
    Field("shear_mm", REAL,
          "How far the two sides moved along each other in that time. It is positive if the far "
          "side moved to the right."),
    Field("confidence", REAL,
          "The probability that the change is real, as judged when it was first reported. In rows "
          "made by release 0.1 it is only a score for ranking."),
    Field("reason", TEXT, "Why the change was withdrawn."),
    Field("picture", TEXT,
          "The path of the change's before and after picture, from the site's folder."),
    Field("history", TEXT,
          "The crack's status, length and width in each survey, as a line of text per survey."),
    Field("event", TEXT, "`join` if two cracks became one, or `split` if one became two."),
    # Errors and detection limits
    Field("width_error_mm", REAL,
          "The error of `width_mm` should be smaller than this 95% of the time."),
    Field("position_limit_mm", REAL,
          "The error of the position, in the site's frame, should be smaller than this 95% of the "
          "time."),
    Field("length_limit_m", REAL, "The least added length that would have been reported here."),
    Field("width_limit_mm", REAL, "The least widening that would have been reported here."),
    Field("slip_limit_mm", REAL,
          "The least opening or shear that can be measured here. Smaller ones are NULL."),
    Field("limit_mm", REAL, "The least movement that would have been reported."),
    # Movement of the ground
    Field("east_mm", REAL, "How far the ground moved to the east, relative to stable ground."),
    Field("north_mm", REAL, "How far the ground moved to the north, relative to stable ground."),
    Field("speed_mm_per_day", REAL, "The distance moved, divided by the days since `since_date`."),
    # Roads
    Field("chainage_m", REAL,
          "The distance along the site's `centreline` to the middle of the crack."),
    Field("direction", TEXT,
          "`longitudinal` if the crack runs within 45 degrees of the `centreline`, and otherwise "
          "`transverse`."),
    Field("severity", TEXT,
          "`low`, `medium` or `high`, from the median width. A repaired crack is `low`. It is "
          "NULL without a scheme, or if the pixels are too coarse to tell."),
    Field("severity_scheme", TEXT, "The name of the width bands that gave `severity`."),
    Field("from_m", REAL, "The chainage at which the section starts."),
    Field("to_m", REAL, "The chainage at which the section ends."),
    Field("longitudinal_m", REAL, "The length of the section's open longitudinal cracks."),
    Field("transverse_m", REAL, "The length of the section's open transverse cracks."),
    Field("low_m", REAL, "The length of the section's open cracks of low severity."),
    Field("medium_m", REAL, "The length of the section's open cracks of medium severity."),
    Field("high_m", REAL, "The length of the section's open cracks of high severity."),
    # The detector's boxes
    Field("label", TEXT,
          "The detector's class. On a pavement it is `D00` (longitudinal crack), `D10` "
          "(transverse crack), `D20` (alligator cracking), `D40` (pothole) or `Repair`. On a "
          "slope it is `crack`."),
    Field("score", REAL, "The detector's score for the box, from 0 to 1."),
    Field("view", TEXT,
          "Whether the detector took the picture to be from a `drone` or from the `ground`."),
    # Surveys
    Field("state", TEXT,
          "`seen`, or `obscured` for ground that a flight shows to be under trees or vehicles, or "
          "that could be compared with no recent survey. In a site's second survey, the obstacle "
          "may have been in the first."),
    Field("gsd_mm", REAL,
          "The ground sample distance, which is the size of a pixel on the ground."),
    Field("alignment_error_mm", REAL,
          "The median miss at tie points that were left out of the alignment."),
    Field("compared_share", REAL,
          "The share of the ground flown before that this survey saw, from 0 to 1. It is NULL for "
          "a baseline."),
    Field("quality", TEXT, "`pass`, `warn` or `fail`. A survey that fails makes no changes."),
    Field("quality_reason", TEXT, "Why the survey has that quality, with any other remarks on it."),
    Field("imagery", TEXT, "The path of the survey's aligned imagery, from the site's folder."),
    Field("model", TEXT, "The weights that found the survey's cracks and changes."),
    Field("inputs", TEXT, "The number of the survey's files, and a digest of their contents."),
    Field("settings", TEXT, "The version of crackgeo and the settings that processed the survey."),
    # Reviews
    Field("review", TEXT,
          "The analyst's decision: `confirmed`, `rejected` or `sealed`. It is NULL until then."),
    Field("note", TEXT, "The analyst's own text."),
)  # fmt: skip

# Several layers share these groups of fields.
SURVEY = ("survey", "survey_date")
CHANGE = ("change_id", "crack_id", *SURVEY, "last_absent_date")
SIZE = ("length_m", "surface_length_m", "width_mm", "width_error_mm", "width_below_mm")
SLIP = ("opening_mm", "shear_mm", "slip_limit_mm")
LIMITS = ("position_limit_mm", "length_limit_m")
EVIDENCE = ("confidence", "seen_again_date", "picture", "history")
REVIEW = ("review", "note")

LINES, AREAS = "MultiLineString", "MultiPolygon"
LAYERS = {
    "new_cracks": Layer(
        "Cracks on ground that an earlier survey showed uncracked",
        LINES,
        (*CHANGE, *SIZE, "growth_mm_per_day", *SLIP, *LIMITS, *EVIDENCE, *REVIEW),
    ),
    "extended_cracks": Layer(
        "The added or widened stretches of known cracks",
        LINES,
        (*CHANGE, "growth", "added_length_m", "width_change_mm", "growth_mm_per_day",
         "widening_mm_per_day", *SLIP, *LIMITS, "width_limit_mm", *EVIDENCE, *REVIEW),
    ),
    "withdrawn_changes": Layer(
        "Changes that a later survey showed to be gone",
        LINES,
        (*CHANGE, "growth", "added_length_m", "width_change_mm", "withdrawn_date", "reason",
         "confidence", "picture", "history", *REVIEW),
    ),
    "cracks": Layer(
        "Every crack, as last known",
        LINES,
        ("crack_id", "status", "first_seen", "last_seen", *SIZE, "cut", "max_width_mm",
         "azimuth_deg", "chainage_m", "direction", "form", "severity", "severity_scheme", *REVIEW),
    ),
    "observations": Layer(
        "Each crack in each survey",
        LINES,
        ("crack_id", *SURVEY, "status", *SIZE, "cut", *SLIP, *LIMITS),
    ),
    "distress_areas": Layer(
        "Potholes, alligator cracking and repairs in each survey",
        AREAS,
        ("area_id", "label", *SURVEY, "status", "area_m2"),
    ),
    "detections": Layer(
        "The detector's boxes", "Polygon", (*SURVEY, "label", "score", "view", "crack_id")
    ),
    "coverage": Layer("The ground that each survey showed", AREAS, (*SURVEY, "state")),
    "movement": Layer(
        "Movement relative to stable ground",
        "LineString",
        (*SURVEY, "since_date", "east_mm", "north_mm", "limit_mm", "speed_mm_per_day"),
    ),
    "lineage": Layer(
        "Cracks that joined or split", None, (*SURVEY, "event", "crack_id", "parent_id")
    ),
    "sections": Layer(
        "Metres of open crack in each section of the centre line",
        LINES,
        ("from_m", "to_m", "length_m", "longitudinal_m", "transverse_m", "low_m", "medium_m",
         "high_m"),
    ),
    "unmatched_reviews": Layer(
        "Reviews whose crack or change is no longer in the results", "Point", ("id", *REVIEW)
    ),
    "surveys": Layer(
        "Each survey's footprint and quality",
        AREAS,
        (*SURVEY, "gsd_mm", "alignment_error_mm", "compared_share", "quality", "quality_reason",
         "imagery", "model", "inputs", "settings"),
    ),
}  # fmt: skip

CHANGES = ("new_cracks", "extended_cracks")
WITHDRAWN = "withdrawn_changes"
# An analyst can review the rows of these layers. The named field identifies each row.
REVIEWED = {"cracks": "crack_id", **dict.fromkeys((*CHANGES, WITHDRAWN), "change_id")}
REVIEW_VALUES = ("confirmed", "rejected", "sealed")
