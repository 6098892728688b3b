"""The cracks of both dates: which are old, which were added, and which opened."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Mask
from crackgeo.ml.simulation import fractures
from crackgeo.ml.simulation.fractures import Stroke
from crackgeo.ml.simulation.lookalikes import across_line
from crackgeo.ml.simulation.pairs.day import (
    Day,
    crossing_curve,
    dilated,
    distance_to,
    draw_lines,
    log_uniform,
    patches,
)
from crackgeo.ml.simulation.textures import Shape, blend, blur, noise

MIN_DARKENING = 0.05
FATES = {"old": 0.33, "new": 0.23, "longer": 0.28, "opened": 0.16}
FRESH_FATES = {"old": 0.2, "new": 0.29, "longer": 0.23, "opened": 0.28}


@dataclass
class Growth:
    """The later date's cracks that were not there before, and those that were narrower."""

    added: Mask
    opened: Mask

    @classmethod
    def none(cls, shape: Shape) -> "Growth":
        return cls(np.zeros(shape, bool), np.zeros(shape, bool))


def draw_fate(rng: np.random.Generator, fates: dict[str, float] = FATES) -> str:
    return str(rng.choice(list(fates), p=list(fates.values())))


def changed_part(crack: Mask, fate: str, rng: np.random.Generator) -> Mask:
    """The side of the picture on which a crack meets its fate: all of it, or beyond a line."""
    if fate == "new" or not crack.any() or (fate != "longer" and rng.random() < 0.6):
        return np.ones(crack.shape, bool)
    distance_px = across_line(rng, (crack.shape[0], crack.shape[1])) * rng.choice([-1, 1])
    return np.asarray(distance_px > np.quantile(distance_px[crack], rng.uniform(0.2, 0.8)))


def local_colour(image: Array, usable: Mask) -> Array:
    """The ground's colour without its fine texture, taken from the `usable` pixels."""
    weight = usable.astype(np.float32) + 1e-3
    size = (21, 21)
    return np.asarray(cv2.blur(image * weight[..., None], size) / cv2.blur(weight, size)[..., None])


def other_texture(image: Array, sound: Mask, rng: np.random.Generator) -> Array:
    """The same colours, with the fine texture of `sound` ground elsewhere in the picture."""
    colour = local_colour(image, sound) + 0.02
    texture, result = (image.clip(0) + 0.02) / colour.clip(0.02), np.ones_like(image)
    for shift_px in rng.integers(20, len(image) - 20, (2, 2)).tolist():
        usable = np.roll(sound, shift_px, (0, 1)).view(np.uint8)
        cv2.copyTo(np.roll(texture, shift_px, (0, 1)), usable, result)
    return np.asarray(colour * result ** np.float32(rng.uniform(0.6, 1.05)) - 0.02)


def ravel(day: Day, near: Mask, rng: np.random.Generator) -> None:
    """Change the stones in a strip along `near`, as wear does, and leave the cracks as they are."""
    sound = ~dilated(day.crack, 3)
    strip = blur((dilated(near, rng.uniform(3, 12)) & sound).astype(np.float32), 1)
    day.image = blend(day.image, other_texture(day.image, sound, rng), strip)


def scuff(day: Day, rng: np.random.Generator) -> None:
    """Wear where there is no crack, so that a change of texture alone never means growth."""
    draw = rng.random()
    if draw < 0.45:
        worn = draw_lines(day.shape, [(crossing_curve(rng, day.shape, rng.uniform(0, 0.5)), 1)])
    elif draw < 0.9:
        form = str(rng.choice(fractures.FORMS))
        worn = fractures.centre_lines(fractures.crack(rng, day.shape, 1, form), day.shape)
    else:
        worn = patches(rng, day.shape, 40).round()
    ravel(day, worn > 0, rng)


def darkest_nearby(image: Array) -> Array:
    """In logarithms. Along a crack this is low, even if a sunlit lip lies beside it."""
    return np.asarray(
        cv2.erode(blur(np.log(image[..., 1].clip(0.02)), 1), np.ones((3, 3), np.uint8))
    )


def undo_real_cracks(earlier: Day, growth: Growth, rng: np.random.Generator) -> None:
    """Make a photo's own cracks younger, by filling some of them in on the earlier date."""
    fate, crack = draw_fate(rng), earlier.crack
    part = crack & changed_part(crack, fate, rng)
    if fate == "new" and rng.random() < 0.5:  # one crack appears beside others
        pieces = cv2.connectedComponents(dilated(crack, 6).view(np.uint8))[1]
        part &= pieces == rng.choice(pieces[crack])
    reach_px = rng.uniform(3, 9)
    filled = other_texture(earlier.image, ~dilated(crack, min(reach_px, 5)), rng)
    darkening = darkest_nearby(filled) - darkest_nearby(earlier.image)
    if not part.any() or darkening[part].mean() < max(MIN_DARKENING, 0.5 * darkening.std()):
        return  # filling a crack that can hardly be seen would teach that new texture is growth
    if rng.random() < 0.35:  # only the dark of the crack goes, and the stones beside it stay
        filled = np.maximum(filled, earlier.image)
    away_px = distance_to(part)
    strip = (away_px <= reach_px) & (away_px < distance_to(crack & ~part))
    share = {"old": rng.uniform(0, 0.5), "opened": rng.uniform(0.75, 0.85)}.get(fate, 1.0)
    earlier.image = blend(earlier.image, filled, share * blur(strip.astype(np.float32), 0.8))
    if fate == "opened":
        growth.opened |= part
    elif fate != "old":
        growth.added |= part
        earlier.crack = crack & ~part


def record_crack(days: list[Day], growth: Growth, crack: Mask, part: Mask, fate: str) -> None:
    """Note a crack that has been drawn on the later date, and met its fate in `part`."""
    earlier, later = days
    added = crack & part & (fate in ("new", "longer"))
    growth.added |= added & ~earlier.crack
    growth.opened |= crack & part & (fate == "opened")
    earlier.crack, later.crack = earlier.crack | (crack & ~added), later.crack | crack
    growth.added &= ~earlier.crack


def transplant_crack(
    days: list[Day], growth: Growth, photo: Array, crack: Mask, rng: np.random.Generator
) -> None:
    """Bring the real crack of another photo onto this ground, as a ratio to its surroundings."""
    near = dilated(crack, rng.uniform(1.5, 4))
    ratio = (photo[..., 1] + 0.02) / (local_colour(photo, ~near)[..., 1] + 0.02)
    contrast = np.log(ratio.clip(0.05, 1.6)) * blur(near.astype(np.float32), 1)
    least = faintest_visible(days[1].image, 2.0)
    contrast *= np.clip(least / max(-float(contrast[crack].mean()), 0.03), 1, 3) * rng.uniform(
        1, 1.6
    )
    fate = draw_fate(rng)
    part = changed_part(crack, fate, rng)
    left = {"old": rng.uniform(0.5, 1.3), "opened": rng.uniform(0.15, 0.27)}.get(fate, 0.0)
    for day, strength in zip(days, (np.where(part, left, 1), 1), strict=True):
        day.image = day.image * np.exp(contrast * strength, dtype=np.float32)[..., None]
    record_crack(days, growth, crack, part, fate)


def faintest_visible(image: Array, width_px: float) -> float:
    """The least depth, as a share of the brightness, at which a crack shows on this ground."""
    grey = image[..., 1]
    clutter = float(np.abs(blur(grey, 0.8) - blur(grey, 4)).mean() / (grey.mean() + 0.01))
    return (0.07 + 1.7 * clutter) / min(width_px / 1.6, 1) + 0.01 * min(width_px, 12)


def draw_bold_crack(rng: np.random.Generator, shape: Shape) -> list[Stroke]:
    """One wide, zigzag line. Only its shape and its depth tell it from a shadow."""
    heading_rad, length_px = rng.uniform(0, 2 * np.pi), rng.uniform(0.6, 2) * max(shape)
    line = fractures.random_path(rng, np.zeros(2), heading_rad, length_px, rng.uniform(0.2, 0.45))
    line += rng.uniform(0.2, 0.8, 2) * shape - line[len(line) // 2]
    width_px = log_uniform(rng, 2, 11)
    if rng.random() < 0.4:
        return [fractures.vary_width(rng, line, width_px)]
    return [Stroke(line, np.full(len(line), width_px))]


def simulate_cracks(
    days: list[Day], growth: Growth, strokes: list[Stroke], is_fresh: bool, rng: np.random.Generator
) -> None:
    """Cut one simulated crack or network into both dates, each lit by its own sun.

    A fresh crack has clean sides, and is open to the bottom.
    """
    shape, fate = days[0].shape, draw_fate(rng, FRESH_FATES if is_fresh else FATES)
    width_px = float(np.median([np.median(stroke.widths_px) for stroke in strokes]))
    cover = fractures.opening(strokes, shape)
    line = cv2.dilate(fractures.centre_lines(strokes, shape), np.ones((3, 3), np.uint8)) > 0
    crack = line | (cover > 0.5)
    part = changed_part(crack, fate, rng)
    if fate == "longer" and len(strokes) > 1 and rng.random() < 0.4:  # it has grown branches
        part = ~dilated(fractures.opening(strokes[:1], shape) > 0, 1.5)

    before = cover * ~part
    if fate == "old" and is_fresh:
        before = cover * np.float32(rng.uniform(0.85, 1.15))
    elif fate == "old":
        before = cover * np.where(part, np.float32(log_uniform(rng, 0.6, 1.4)), np.float32(1))
    elif fate == "opened":
        narrower = max(1 - log_uniform(rng, 1.2, np.clip(width_px, 1.3, 4)) / width_px, 0.15)
        hairlines = [Stroke(one.points_px, one.widths_px * narrower) for one in strokes]
        before = np.where(part, fractures.opening(hairlines, shape), cover)

    depth = min(faintest_visible(days[1].image, width_px) * np.exp(1.6 * rng.random() ** 2), 0.9)
    depth = max(depth, min(0.11 * width_px, 0.55))  # a broad, shallow band is a stain
    fresh_depth, seed = max(depth, rng.uniform(0.5, 0.85)), rng.integers(2**31)
    # Between stones, a crack is a chain of pits rather than an even slot.
    pitted = 1 + max(rng.uniform(-0.5, 0.6), 0) * noise(rng, shape, log_uniform(rng, 3, 9))
    for day, opening in zip(days, (before, cover), strict=True):
        if is_fresh:
            day.multiply(1 - fresh_depth, opening.clip(0, 1))
        else:
            day.lay(cv2.blur(day.image, (9, 9)), opening.clip(0, 1))  # the surface there is gone
            same_weathering = np.random.default_rng(seed)
            day.image = fractures.cut_cracks(
                day.image, opening * pitted.clip(0), same_weathering, depth, day.sun_rad
            )
    record_crack(days, growth, crack, part, fate)
