"""How each layer looks in QGIS, from the top of the map down."""

from dataclasses import dataclass

GREEN, RED, BLUE = "0,190,80", "225,25,35", "20,90,240"
GREY, AMBER, PURPLE = "130,130,130", "240,160,0", "150,50,200"
REJECTED, KEPT = "review IS 'rejected'", "review IS NOT 'rejected'"


@dataclass(frozen=True)
class Rule:
    label: str
    filter: str
    rgb: str
    width_mm: float = 0.3
    dash: str = "solid"
    fill: str = "no"
    cased: bool = False  # in white, to stand out on any ground
    shown: bool = True


@dataclass(frozen=True)
class Look:
    rules: tuple[Rule, ...] = ()
    label: str = ""
    label_scale: int = 500
    shown: bool = False
    accumulates: bool = False  # in the temporal controller, a change stays after its date


def rejected(dash: str) -> Rule:
    return Rule("Rejected", REJECTED, GREY, 0.5, dash, shown=False)


def plain(rgb: str, dash: str = "solid") -> tuple[Rule]:
    return (Rule("", "", rgb, dash=dash),)


GROWTH_LABEL = """crack_id || ' +' || if(growth = 'wider', round(width_change_mm) || ' mm',
round(added_length_m, 2) || ' m')""".replace("\n", " ")
LOOKS = {
    "new_cracks": Look(
        (Rule("New crack", KEPT, BLUE, 0.8, "dash", cased=True), rejected("dash")),
        "crack_id || ' new'",
        shown=True,
        accumulates=True,
    ),
    "extended_cracks": Look(
        (
            Rule("Longer", f"{KEPT} AND growth != 'wider'", RED, 1.0, cased=True),
            Rule("Wider", f"{KEPT} AND growth = 'wider'", RED, 1.0, "dot", cased=True),
            rejected("solid"),
        ),
        GROWTH_LABEL,
        shown=True,
        accumulates=True,
    ),
    "cracks": Look(
        (
            Rule("Crack", f"{KEPT} AND status NOT IN ('repaired', 'not_found')", GREEN, 0.4),
            Rule("Not traced last time", f"{KEPT} AND status = 'not_found'", GREEN, 0.25, "dot"),
            Rule("Repaired", f"{KEPT} AND status = 'repaired'", GREY, 0.4, "dash dot"),
            rejected("solid"),
        ),
        "crack_id",
        label_scale=25,
        shown=True,
    ),
    "unmatched_reviews": Look(plain(AMBER), "id", shown=True),
    "movement": Look(plain(PURPLE), shown=True, accumulates=True),
    "observations": Look(plain(GREEN)),
    "distress_areas": Look(plain(AMBER), "label"),
    "detections": Look(plain(PURPLE, "dash"), "label || ' ' || round(score, 2)", label_scale=100),
    "sections": Look(plain(AMBER, "dash"), "round(from_m) || ' m'", label_scale=5000),
    "coverage": Look(
        (
            Rule("Obscured", "state = 'obscured'", AMBER, fill="b_diagonal"),
            Rule("Seen", "state = 'seen'", GREY, dash="dot"),
        )
    ),
    "surveys": Look(plain(GREY, "dash")),
    "lineage": Look(),
}
