"""Batches for the change network. Any ground will do, since it is unchanged until we change it."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Mask
from crackgeo.ml.datasets.examples import CRACK, MISTAKE, REVIEWED_PAIR, Example, as_jpeg, as_png
from crackgeo.ml.datasets.examples import UNKNOWN as UNLABELLED
from crackgeo.ml.networks.weights import CHANGE_CLASSES, Card
from crackgeo.ml.simulation import fractures, lookalikes, textures
from crackgeo.ml.simulation.pairs import camera, growth, plants, works
from crackgeo.ml.simulation.pairs.day import Day, dilated, log_uniform
from crackgeo.ml.simulation.pairs.differences import add_differences
from crackgeo.ml.simulation.pairs.growth import Growth
from crackgeo.ml.simulation.pairs.light import shade_relief
from crackgeo.ml.training import scenes
from crackgeo.ml.training.batches import Crops, recolour

# The kinds of example that serve as ground, and then the simulated ones.
SHARES = {
    "masked": 0.07,
    "close-up": 0.12,
    "drone": 0.13,
    "ground": 0.22,
    "soil": 0.17,
    "pair": 0.08,
    "asphalt": 0.21,
    "earth": 0.04,
}
ZOOMS = {
    "masked": (0.45, 1.2),
    "close-up": (0.5, 1.6),
    "drone": (0.8, 2.4),
    "ground": (0.9, 3.4),
    "soil": (0.5, 1.5),
}
ROADS = ("masked", "close-up", "drone", "ground", "asphalt")
REVIEWED_SHARE = 0.3  # the rest stays simulated, so that the look-alikes are not forgotten
FRESH_SHARE, REMEMBERED = 0.3, 3000
NO, YES, UNKNOWN = 0, 1, 2  # the values of a label
EARLIER, LATER, LABELS = np.s_[..., :3], np.s_[..., 3:6], np.s_[..., 6:]


@dataclass
class Ground:
    """Two dates before anything has happened to them."""

    days: list[Day]
    labelled: Mask  # where the photo's own cracks are known
    steady: Mask  # where both dates show the same surface, as treetops in two photos do not


def label_pair(ground: Ground, grown: Growth, sealed: Mask, old_tar: Mask) -> Array:
    """A label per pixel and class, (rows, cols, class) uint8."""
    earlier, later = ground.days
    hidden = earlier.hidden | later.hidden
    visible = ~hidden & ~sealed & ~old_tar
    added, opened = grown.added & visible, grown.opened & visible & ~grown.added
    old = later.crack & visible & ~added
    nowhere = np.zeros_like(hidden)

    def rim(line: Mask) -> Mask:
        """Nobody can place a crack's edge to the pixel, so it is not marked either way."""
        return cv2.dilate(line.view(np.uint8), scenes.LINE_PX) > 0

    maybe_crack = ~ground.labelled & visible
    truths = {
        "added": (added, rim(added) | (maybe_crack & dilated(added, 8))),
        "old": (old, rim(old) | maybe_crack),
        "opened": (opened, rim(opened) | (maybe_crack & dilated(opened, 8))),
        "gone": (nowhere, nowhere),
        "sealed": (sealed & ~hidden, nowhere),
        "hidden": (hidden, ~ground.steady),
    }
    labels = [np.where(truths[name][0], YES, UNKNOWN * truths[name][1]) for name in CHANGE_CLASSES]
    return np.dstack(labels).astype(np.uint8)


def swap_dates(pair: Array) -> Array:
    """Run time backwards, so that what was added is gone."""
    labels = dict(zip(CHANGE_CLASSES, np.moveaxis(pair[LABELS], -1, 0), strict=True))
    labels["added"], labels["gone"] = labels["gone"], labels["added"]
    labels["opened"] = np.zeros_like(labels["opened"])
    return np.dstack([pair[LATER], pair[EARLIER], *labels.values()])


class ChangePairs:
    """Simulating a pair costs more than learning from it, so each is used a few times."""

    def __init__(self, examples: list[Example], card: Card, crops: Crops) -> None:
        self.by_kind = {kind: [e for e in examples if e.kind == kind] for kind in SHARES}
        self.reviewed = [example for example in examples if example.kind == REVIEWED_PAIR]
        # A site's own ground, as it was before each change, takes the place of the public photos.
        self.by_kind["drone"] += [
            Example(
                one.name,
                "drone",
                as_jpeg(np.hsplit(one.image(), 2)[0]),
                [],
                as_png(np.full_like(one.mask(), UNLABELLED)),
            )
            for one in self.reviewed
        ]
        shares = {k: s for k, s in SHARES.items() if self.by_kind[k] or k in ("asphalt", "earth")}
        self.kinds, self.chances = list(shares), np.divide([*shares.values()], sum(shares.values()))
        self.crops, self.without = crops, card.without
        self.shape = (crops.side_px, crops.side_px)
        self.recent: deque[Array] = deque(maxlen=REMEMBERED)

    def real_scene(self, kind: str, rng: np.random.Generator) -> scenes.Scene:
        example = self.by_kind[kind][rng.integers(len(self.by_kind[kind]))]
        return scenes.real_crop(example, rng, self.crops.side_px, log_uniform(rng, *ZOOMS[kind]))

    def real_pair(self, rng: np.random.Generator) -> tuple[list[Array], Mask]:
        """Crops of two photos of one place, and where they agree."""
        example = self.by_kind["pair"][rng.integers(len(self.by_kind["pair"]))]
        photos, side_px = np.hsplit(example.image(), 2), self.crops.side_px
        row, col = rng.integers(len(photos[0]) - side_px + 1, size=2)
        images = [one[row : row + side_px, col : col + side_px] / np.float32(255) for one in photos]
        first, second = (one[..., 1] - textures.blur(one[..., 1], 4) for one in images)
        shared, *own = (cv2.blur(one, (31, 31)) for one in (first * second, first**2, second**2))
        return images[:: rng.choice([-1, 1])], shared > 0.4 * np.sqrt(own[0] * own[1])

    def draw_ground(self, kind: str, rng: np.random.Generator) -> Ground:
        shape, sun_rad = self.shape, rng.uniform(0, 2 * np.pi)
        suns_rad = (sun_rad, sun_rad + rng.normal(0, rng.choice([0, 0.4, 2], p=[0.4, 0.3, 0.3])))
        crack, everywhere = np.zeros(shape, bool), np.ones(shape, bool)
        labelled = steady = everywhere
        if kind == "pair":
            (images, steady), labelled = self.real_pair(rng), ~everywhere
        elif kind in ZOOMS:
            scene = self.real_scene(kind, rng)
            crack, labelled = scene.crack, scene.known
            colour = cv2.blur(scene.image, (25, 25))
            contrast = log_uniform(rng, 0.8, 2) if kind == "drone" else rng.uniform(0.6, 1.2)
            images = [(colour + contrast * (scene.image - colour)).clip(0.01, 1)] * 2
            if kind in ("drone", "ground"):
                steady = scenes.open_ground(scene.image) | dilated(crack, 12)
        else:
            seed, grain_px, roughness = rng.integers(2**31), log_uniform(rng, 1.3, 10), rng.random()
            images = [
                textures.soil(np.random.default_rng(seed), shape, sun_rad)
                if kind == "earth"
                else textures.asphalt(
                    np.random.default_rng(seed), shape, grain_px, roughness**0.6, sun_rad
                )
                for sun_rad in suns_rad
            ]
        if labelled.all() and not crack.any():
            for mark, chance in ((lookalikes.paint, 0.15), (lookalikes.wire_or_joint, 0.15)):
                if rng.random() < chance:
                    seed = rng.integers(2**31)
                    marked = [mark(image, np.random.default_rng(seed)) for image in images]
                    # Paint wears, and a joint is darker when it is wet or in shade.
                    images = [
                        bare + np.float32(rng.uniform(0.3, 1.3)) * (one - bare)
                        for bare, one in zip(images, marked, strict=True)
                    ]
        days = [
            Day(image, crack, np.zeros(shape, bool), sun_rad)
            for image, sun_rad in zip(images, suns_rad, strict=True)
        ]
        return Ground(days, labelled, steady)

    def light_relief(self, days: list[Day], is_road: bool, rng: np.random.Generator) -> None:
        """Give the ground stones, clods or tufts, and light them with each date's sun."""
        size_px = log_uniform(rng, 1.5, 9) if is_road else log_uniform(rng, 2.5, 22)
        grey = days[0].image[..., 1]
        detail = textures.blur(grey, size_px / 4) - textures.blur(grey, 2 * size_px)
        bumps = textures.clouds(rng, self.shape, size_px, 2)
        height_px = (rng.random() * detail / (detail.std() + 1e-3) + bumps) * size_px**0.7 / 2
        strength = log_uniform(rng, 0.06, 0.45) if is_road else log_uniform(rng, 0.15, 0.8)
        for day in days:
            reach_px = size_px * rng.uniform(0.4, 2.5) * (rng.random() < (0.3 if is_road else 0.8))
            shade_relief(day, height_px, strength * rng.uniform(0.4, 1.2), reach_px)

    def grow_cracks(self, ground: Ground, rng: np.random.Generator) -> Growth:
        days, grown = ground.days, Growth.none(self.shape)
        has_cracks = bool(days[0].crack.any())
        if has_cracks:
            growth.undo_real_cracks(days[0], grown, rng)
        if ground.steady.mean() < 0.8:
            return grown
        for _ in range(rng.choice(3, p=[0.65, 0.35, 0] if has_cracks else [0.17, 0.5, 0.33])):
            donors = [kind for kind in ROADS if self.by_kind[kind]]
            if donors and rng.random() < 0.22:
                donor = self.real_scene(rng.choice(donors), rng)
                if donor.crack.any():
                    growth.transplant_crack(days, grown, donor.image, donor.crack, rng)
                    continue
            if rng.random() < 0.33:
                growth.simulate_cracks(
                    days, grown, growth.draw_bold_crack(rng, self.shape), True, rng
                )
                continue
            width_px = log_uniform(rng, 0.8, 24 if rng.random() < 0.25 else 7)
            if strokes := scenes.draw_cracks(rng, self.shape, width_px, network_share=0.08):
                growth.simulate_cracks(days, grown, strokes, rng.random() < 0.15, rng)
        if days[1].crack.any() and rng.random() < 0.25:
            growth.ravel(days[0], grown.added if rng.random() < 0.7 else days[1].crack, rng)
        return grown

    def repair(self, days: list[Day], rng: np.random.Generator) -> tuple[Mask, Mask]:
        """Where the road is freshly sealed or patched, and where it has tar on both dates."""
        nowhere, draw = np.zeros(self.shape, bool), rng.random()
        if draw < 0.025:
            return works.patch(days[1], rng), nowhere
        if draw > 0.2:
            return nowhere, nowhere
        cracks = days[1].crack & growth.changed_part(days[1].crack, "sealed", rng)
        if not cracks.any() or rng.random() < 0.2:  # a crew also seals cracks too fine to see
            unseen = scenes.draw_cracks(rng, self.shape, 2, network_share=0.2)
            cracks = cracks | (
                cv2.dilate(fractures.centre_lines(unseen, self.shape), scenes.LINE_PX) > 0
            )
        if draw < 0.04:
            return nowhere, works.seal(days, cracks, rng)
        return works.seal(days[1:], cracks, rng), nowhere

    def simulate_pair(self, rng: np.random.Generator) -> Array:
        """The earlier RGB, the later RGB and the labels, as the channels of one uint8 array."""
        kind = str(rng.choice(self.kinds, p=self.chances))
        ground, is_road = self.draw_ground(kind, rng), kind in ROADS
        days = ground.days
        if not is_road and rng.random() < 0.5:
            plants.grow_grass(days, rng)
        if kind != "asphalt" and rng.random() < (0.45 if is_road else 0.7):
            self.light_relief(days, is_road, rng)
        grown = self.grow_cracks(ground, rng)
        for day, chance in zip(days, (0.6, 0.25), strict=True):
            if rng.random() < chance:
                growth.scuff(day, rng)
        sealed, old_tar = self.repair(days, rng) if is_road else [np.zeros(self.shape, bool)] * 2
        if rng.random() < 0.06:
            works.park([days[:1], days[1:], days][rng.choice(3, p=[0.42, 0.42, 0.16])], rng)
        if self.by_kind["soil"] and is_road and rng.random() < 0.03:
            works.overgrow(days[rng.integers(2)], self.real_scene("soil", rng).image, rng)
        for day in days:
            add_differences(day, rng, self.without)
        camera.misalign(days[0], rng)
        photos = [camera.photograph(day.image, rng) for day in days]
        if rng.random() < 0.03:  # a monochrome camera
            photos = [photo[..., [1, 1, 1]] for photo in photos]
        pair = np.dstack([*photos, label_pair(ground, grown, sealed, old_tar)])
        return swap_dates(pair) if not sealed.any() and rng.random() < 0.15 else pair

    def crop_reviewed_pair(self, rng: np.random.Generator) -> Array:
        """An analyst's verdict on one change, in the layout of `simulate_pair`."""
        example = self.reviewed[rng.integers(len(self.reviewed))]
        mask, side_px = example.mask(), self.crops.side_px
        labels = {name: np.full_like(mask, UNKNOWN) for name in CHANGE_CLASSES}
        labels["added"][mask == CRACK], labels["added"][mask == MISTAKE] = YES, NO
        labels["opened"][mask == MISTAKE] = NO
        row, col = rng.integers(len(mask) - side_px + 1, size=2)
        pair = np.dstack([*np.hsplit(example.image(), 2), *labels.values()])
        return pair[row : row + side_px, col : col + side_px]

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        per_batch = self.crops.per_batch
        wanted = max(round(FRESH_SHARE * per_batch), 10 * per_batch - len(self.recent))
        self.recent.extend(self.simulate_pair(rng) for _ in range(wanted))
        images, labels = [], []
        for pick in rng.integers(len(self.recent), size=per_batch):
            is_reviewed = self.reviewed and rng.random() < REVIEWED_SHARE
            pair = self.crop_reviewed_pair(rng) if is_reviewed else self.recent[pick]
            pair = cv2.flip(
                cv2.transpose(pair) if rng.random() < 0.5 else pair, int(rng.integers(-1, 2))
            )
            dates = [recolour(np.ascontiguousarray(pair[date]), rng) for date in (EARLIER, LATER)]
            images.append(np.dstack(dates))
            labels.append(pair[LABELS])
        stacked = np.stack(labels)
        return {"img": np.stack(images), "target": stacked == YES, "known": stacked != UNKNOWN}
