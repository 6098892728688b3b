"""Say how QGIS draws each layer. The templates turn these styles into its XML."""

from dataclasses import dataclass

# Colours are written as QGIS writes them: red, green and blue from 0 to 255.
GREEN, RED, BLUE = "0,190,80", "225,25,35", "20,90,240"
GREY, AMBER, PURPLE = "130,130,130", "240,160,0", "150,50,200"
REJECTED, KEPT = "review IS 'rejected'", "review IS NOT 'rejected'"


@dataclass(frozen=True)
class Rule:
    """One entry of the legend, which draws the rows that match the QGIS expression `filter`."""

    label: str
    filter: str
    rgb: str
    width_mm: float = 0.3
    dash: str = "solid"
    fill: str = "no"
    has_casing: bool = False  # a white edge makes the line stand out on any ground
    shown: bool = True


@dataclass(frozen=True)
class LayerStyle:
    """A layer's rules, and the QGIS expression for its labels, drawn from 1:`label_scale` up."""

    rules: tuple[Rule, ...] = ()
    label: str = ""
    label_scale: int = 500
    shown: bool = False
    accumulates: bool = False  # in the temporal controller, a change stays after its date


def hide_rejected(dash: str) -> Rule:
    """Make the rule for rejected rows, which is switched off until the analyst ticks it."""
    return Rule("Rejected", REJECTED, GREY, 0.5, dash, shown=False)


def draw_all(rgb: str, dash: str = "solid") -> tuple[Rule]:
    return (Rule("", "", rgb, dash=dash),)


GROWTH_LABEL = """crack_id || ' +' || if(growth = 'wider', round(width_change_mm) || ' mm',
round(added_length_m, 2) || ' m')""".replace("\n", " ")
# The layers are listed from the top of the map down.
LAYER_STYLES = {
    "new_cracks": LayerStyle(
        (Rule("New crack", KEPT, BLUE, 0.8, "dash", has_casing=True), hide_rejected("dash")),
        "crack_id || ' new'",
        shown=True,
        accumulates=True,
    ),
    "extended_cracks": LayerStyle(
        (
            Rule("Longer", f"{KEPT} AND growth != 'wider'", RED, 1.0, has_casing=True),
            Rule("Wider", f"{KEPT} AND growth = 'wider'", RED, 1.0, "dot", has_casing=True),
            hide_rejected("solid"),
        ),
        GROWTH_LABEL,
        shown=True,
        accumulates=True,
    ),
    "cracks": LayerStyle(
        (
            Rule("Crack", f"{KEPT} AND status NOT IN ('repaired', 'not_found')", GREEN, 0.4),
            Rule("Not traced last time", f"{KEPT} AND status = 'not_found'", GREEN, 0.25, "dot"),
            Rule("Repaired", f"{KEPT} AND status = 'repaired'", GREY, 0.4, "dash dot"),
            hide_rejected("solid"),
        ),
        "crack_id",
        label_scale=25,
        shown=True,
    ),
    "unmatched_reviews": LayerStyle(draw_all(AMBER), "id", shown=True),
    "withdrawn_changes": LayerStyle(draw_all(GREY, "dot"), "crack_id"),
    "movement": LayerStyle(draw_all(PURPLE), shown=True, accumulates=True),
    "observations": LayerStyle(draw_all(GREEN)),
    "distress_areas": LayerStyle(draw_all(AMBER), "label"),
    "detections": LayerStyle(
        draw_all(PURPLE, "dash"), "label || ' ' || round(score, 2)", label_scale=100
    ),
    "sections": LayerStyle(draw_all(AMBER, "dash"), "round(from_m) || ' m'", label_scale=5000),
    "coverage": LayerStyle(
        (
            Rule("Obscured", "state = 'obscured'", AMBER, fill="b_diagonal"),
            Rule("Seen", "state = 'seen'", GREY, dash="dot"),
        )
    ),
    "surveys": LayerStyle(draw_all(GREY, "dash")),
    "lineage": LayerStyle(),
}
