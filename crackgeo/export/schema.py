"""The published layers. Programs outside rely on these names."""

from dataclasses import dataclass

TEXT, REAL, DATE, FLAG = "object", "float64", "datetime64[D]", "bool"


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
SIZE = reals("length_m", "surface_length_m", "width_mm", "width_error_mm", "width_below_mm")
SLIP = reals("opening_mm", "shear_mm", "slip_limit_mm")
LIMITS = reals("position_limit_mm", "length_limit_m")
REVIEW = texts("review", "note")
REVIEWED = {"cracks": "crack_id", "new_cracks": "change_id", "extended_cracks": "change_id"}
CHANGES = ("new_cracks", "extended_cracks")
CHANGE = {**texts("change_id", "crack_id"), **SURVEY, "last_absent_date": DATE}
LINES, AREAS = "MultiLineString", "MultiPolygon"

LAYERS = {
    "new_cracks": Layer(
        "Cracks on ground that an earlier survey showed uncracked",
        LINES,
        {
            **CHANGE,
            **SIZE,
            **reals("growth_mm_per_day"),
            **SLIP,
            **LIMITS,
            "confidence": REAL,
            **texts("picture", "history"),
            **REVIEW,
        },
    ),
    "extended_cracks": Layer(
        "The added or widened stretches of known cracks",
        LINES,
        {
            **CHANGE,
            "growth": TEXT,
            **reals(
                "added_length_m", "width_change_mm", "growth_mm_per_day", "widening_mm_per_day"
            ),
            **SLIP,
            **LIMITS,
            **reals("width_limit_mm", "confidence"),
            **texts("picture", "history"),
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
            "cut": FLAG,
            **reals("max_width_mm", "azimuth_deg", "chainage_m"),
            **texts("direction", "form", "severity", "severity_scheme"),
            **REVIEW,
        },
    ),
    "observations": Layer(
        "Each crack in each survey",
        LINES,
        {"crack_id": TEXT, **SURVEY, "status": TEXT, **SIZE, "cut": FLAG, **SLIP, **LIMITS},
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
        {
            **SURVEY,
            "since_date": DATE,
            **reals("east_mm", "north_mm", "limit_mm", "speed_mm_per_day"),
        },
    ),
    "lineage": Layer(
        "Cracks that joined or split", None, {**SURVEY, **texts("event", "crack_id", "parent_id")}
    ),
    "sections": Layer(
        "Metres of open crack in each section of the centre line",
        LINES,
        reals(
            "from_m",
            "to_m",
            "length_m",
            "longitudinal_m",
            "transverse_m",
            "low_m",
            "medium_m",
            "high_m",
        ),
    ),
    "unmatched_reviews": Layer(
        "Reviews whose crack or change is no longer in the results", "Point", {"id": TEXT, **REVIEW}
    ),
    "surveys": Layer(
        "Each survey's footprint and quality",
        AREAS,
        {
            **SURVEY,
            **reals("gsd_mm", "alignment_error_mm", "compared_share"),
            **texts("quality", "quality_reason", "imagery", "model", "inputs", "settings"),
        },
    ),
}
