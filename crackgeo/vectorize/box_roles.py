"""What a detector's class means to the pipeline, whatever its maker called it."""

import re
from functools import cache

ROLES = {  # the first that matches
    "repair": r"repair|patch|seal",
    "pothole": r"^d40$|pot.?hole",
    "network": r"^d20$|alligator|crocodile|fatigue|block",
    "crack": r"^d[01][01]$|crack|fissure|fracture|longitudinal|transverse",
}
CRACKED = ("crack", "network")


@cache
def role_of(label: str) -> str | None:
    """Return the first of the `ROLES` that a class's name matches, or None."""
    return next((role for role, words in ROLES.items() if re.search(words, label.lower())), None)
