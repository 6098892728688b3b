"""The published layers. Programs outside rely on these names."""

from dataclasses import dataclass

TEXT, REAL, DATE = "object", "float64", "datetime64[D]"


@dataclass(frozen=True)
class Layer:
    description: str
    geometry: str | None
    fields: dict[str, str]


def texts(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, TEXT)


def reals(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, REAL)


SURVEY = {"survey": TEXT, "survey_date": DATE}
SIZE = reals("length_m", "surface_length_m", "width_mm", "width_below_mm")
REVIEW = texts("review", "note")
CHANGE = {**texts("change_id", "crack_id"), **SURVEY, "last_absent_date": DATE}
LINES, AREAS = "MultiLineString", "MultiPolygon"

LAYERS = {
    "new_cracks": Layer(
        "Cracks on ground that an earlier survey showed uncracked",
        LINES,
        {**CHANGE, **SIZE, **reals("length_limit_m", "confidence"), **REVIEW},
    ),
    "extended_cracks": Layer(
        "The added or widened stretches of known cracks",
        LINES,
        {
            **CHANGE,
            "growth": TEXT,
            **reals("added_length_m", "width_change_mm", "length_limit_m", "width_limit_mm"),
            **reals("confidence"),
            **REVIEW,
        },
    ),
    "cracks": Layer(
        "Every crack, as last known",
        LINES,
        {
            **texts("crack_id", "status"),
            **dict.fromkeys(("first_seen", "last_seen"), DATE),
            **SIZE,
            **reals("max_width_mm", "azimuth_deg", "chainage_m"),
            **texts("direction", "form"),
            **REVIEW,
        },
    ),
    "observations": Layer(
        "Each crack in each survey", LINES, {"crack_id": TEXT, **SURVEY, "status": TEXT, **SIZE}
    ),
    "distress_areas": Layer(
        "Potholes, alligator cracking and repairs in each survey",
        AREAS,
        {**texts("area_id", "label"), **SURVEY, "status": TEXT, "area_m2": REAL},
    ),
    "detections": Layer(
        "The detector's boxes",
        "Polygon",
        {**SURVEY, "label": TEXT, "score": REAL, **texts("view", "crack_id")},
    ),
    "coverage": Layer("The ground that each survey showed", AREAS, {**SURVEY, "state": TEXT}),
    "movement": Layer(
        "Movement relative to stable ground",
        "LineString",
        {**SURVEY, "since_date": DATE, **reals("east_mm", "north_mm", "limit_mm")},
    ),
    "lineage": Layer("Cracks that joined", None, {**SURVEY, **texts("crack_id", "parent_id")}),
    "surveys": Layer(
        "Each survey's footprint and quality",
        AREAS,
        {
            **SURVEY,
            **reals("gsd_mm", "alignment_error_mm"),
            **texts("quality", "quality_reason", "imagery", "model"),
        },
    ),
}
