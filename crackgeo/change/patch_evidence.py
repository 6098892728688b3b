"""The evidence of one patch: walk back through the surveys, and judge only what still needs one."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from crackgeo.change.pairs import (
    ADDED,
    CELL_PX,
    CONTEXT_PX,
    GONE,
    HIDDEN,
    OLD,
    OPENED,
    SEALED,
    compare_pair,
)
from crackgeo.change.schema import BLOCKS, LOOKS, MARKS, Tables, empty_table
from crackgeo.change.slip import measure_slip
from crackgeo.core.arrays import Array, FloatArray, Mask, Points
from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Tile
from crackgeo.detect.runtime import Models
from crackgeo.ml.networks.weights import CHANGE_CLASSES
from crackgeo.registration.correspondence import BLOCK_PX, MARGIN_PX, Correspondence
from crackgeo.vectorize.ridges import ridge_pixels
from crackgeo.vectorize.stations import rolling_mean, select_stations, xy

WITNESSES = 2  # a faint crack flickers, so growth since one survey is checked against another
MIN_PROBABILITY = 0.25  # nothing less is stored
LOST_SHARE = 0.05  # of a patch. If more is unseen, it is sought elsewhere or in another survey
WIDE_PX = 20
NARROWEST_TAR_MM = 35
MARK_CELLS = 2  # the spacing of `MARKS`
CORE = np.s_[MARGIN_PX // CELL_PX : -MARGIN_PX // CELL_PX]


def sample_near(cells: Array, points_px: Points) -> Array:
    """The highest values in the cells around each point, or NaN if its own cell has NaN."""
    cols, rows = ((points_px + 0.5) // CELL_PX).astype(int).T
    around = [cells[rows + down, cols + right] for down in (-1, 0, 1) for right in (-1, 0, 1)]
    return np.asarray(np.maximum(np.fmax.reduce(around), cells[rows, cols]))


def share_per_block(cells: Mask) -> FloatArray:
    zoom, core = CELL_PX / BLOCK_PX, cells[CORE, CORE].astype(np.float32)
    return np.asarray(cv2.resize(core, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))


class PatchEvidence:
    """Masks and probabilities here have a value per cell of the patch and its margin."""

    def __init__(
        self,
        core: Tile,
        now: Picture,
        ground: shapely.Geometry,
        stations: pd.DataFrame,
        watched_m: Points,
    ) -> None:
        self.core, self.tile, self.now, self.stations = core, core.grown(MARGIN_PX), now, stations
        self.shape = (self.tile.rows // CELL_PX, self.tile.cols // CELL_PX)
        self.points_px = self.tile.to_pixels(xy(stations))
        self.widths_px = stations["width_mm"].to_numpy() / 1000 / core.gsd_m
        self.ground = self.cells_in(ground)
        self.watched = self.cells_near(self.tile.to_pixels(watched_m[core.holds(watched_m)]))
        self.looks: dict[int, FloatArray] = {}  # the network's probabilities against each epoch
        self.latest = np.full((*self.shape, len(CHANGE_CLASSES)), np.nan, np.float32)
        self.witnesses = np.zeros(self.shape, np.uint8)
        self.slips_px = np.full((len(stations), 2), np.nan)
        self.blocks = [empty_table(BLOCKS)]

    def cells_in(self, ground: shapely.Geometry) -> Mask:
        if (part := ground & self.core.grown(CONTEXT_PX).outline).area == 0:
            return np.zeros(self.shape, bool)
        transform = self.tile.transform @ Affine.scale(CELL_PX)
        return np.asarray(geometry_mask([part], self.shape, transform, invert=True))

    def cells_near(self, points_px: Points, reach_px: int = CONTEXT_PX) -> Mask:
        """The cells around these points."""
        near = np.zeros(self.shape, np.uint8)
        cols, rows = (points_px // CELL_PX).astype(int).T
        near[rows, cols] = 1
        return np.asarray(cv2.dilate(near, np.ones((2 * reach_px // CELL_PX + 1,) * 2)) > 0)

    def growth(self) -> FloatArray:
        """The probability that a crack was added or opened since the last survey to show it."""
        return np.asarray(
            np.nan_to_num(self.latest[..., ADDED] + self.latest[..., OPENED]).clip(max=1)
        )

    def rule_out_tar(self, found: FloatArray, surface: str) -> None:
        """Count as crack what the network takes for tar where there can be none.

        The network knows no scale, and in very fine imagery a crack is as wide as a band of tar.
        On a slope, such a band may as well be a shadow, so it gets the lesser trust of `opened`.
        """
        widths_px = rolling_mean(self.stations["path"].to_numpy(), self.widths_px, 30)
        is_narrow = 1000 * self.core.gsd_m * widths_px < NARROWEST_TAR_MM
        narrow = self.cells_near(self.points_px[is_narrow & (widths_px > WIDE_PX / 2)])
        was_crack = found[..., OLD] + found[..., OPENED] > MIN_PROBABILITY
        for kind, cells in (ADDED, narrow & ~was_crack), (OPENED, narrow | (surface == "slope")):
            found[cells, kind] += found[cells, SEALED]
            found[cells, SEALED] *= 0

    def needing_a_witness(self) -> Mask:
        """Ground or lines that no survey has shown yet, and growth that only one has shown."""
        unseen = self.ground & (self.witnesses == 0)
        if unseen.sum() < LOST_SHARE * self.ground.sum():
            unseen &= self.cells_near(self.points_px[sample_near(unseen, self.points_px)], CELL_PX)
        grown = cv2.blur(self.growth(), (9, 9)) > MIN_PROBABILITY / 2
        return np.asarray(
            unseen
            | (cv2.dilate(grown.view(np.uint8), np.ones((17, 17))) > 0)
            & (self.witnesses < WITNESSES)
        )

    def add_look(
        self,
        models: Models,
        earlier: Picture,
        blocks: Correspondence,
        shift_m: Points,
        epoch: int,
        wanted: Mask,
    ) -> Mask:
        """Judge the wanted cells against a picture that lies `shift_m` away. Returns those seen."""
        seen = np.zeros(self.shape, bool)
        if blocks.matched.any():
            is_wide = (
                rolling_mean(self.stations["path"].to_numpy(), 1.0 * (self.widths_px > WIDE_PX), 30)
                > 0.7
            )
            wide = self.cells_near(self.points_px[is_wide & self.stations["clear"]])
            watched = self.watched & (self.witnesses == 0)
            found = compare_pair(models, self.now, earlier, blocks, wanted, wide, watched)
            self.rule_out_tar(found, models.surface)
            hidden = found[..., HIDDEN] > 0.5
            found[hidden] = np.nan
            seen = np.isfinite(found[..., ADDED])
            first = seen & (self.witnesses == 0)
            self.latest[first] = found[first]
            self.looks[epoch] = np.fmax(self.looks.get(epoch, found), found)
            self.witnesses += seen
            if (due := sample_near(first, self.points_px)).any():
                paths = select_stations(self.stations, due)["path"].to_numpy()
                lines = self.points_px[due], paths, self.widths_px[due]
                self.slips_px[due] = measure_slip(self.now, earlier, blocks, *lines)
            is_open = (share_per_block(hidden) < 0.5) & (share_per_block(self.witnesses > 0) > 0)
            blocks = replace(blocks, matched=blocks.matched & is_open)
        x, y = self.tile.to_world(blocks.centres_px[blocks.shared]).T
        moved_m = blocks.shifts_px[blocks.shared] * (-self.core.gsd_m, self.core.gsd_m) + shift_m
        columns = (x, y, *moved_m.T, epoch, blocks.matched[blocks.shared])
        self.blocks.append(pd.DataFrame(dict(zip(BLOCKS, columns, strict=True))))
        return seen

    def tables(self) -> Tables:
        """The `ridges` of growth, in the patch's own pixels; `samples` of each look, at those and
        at the stations; the stations' `slips`; and the patch's `marks` and `blocks`.
        """
        growth = cv2.resize(self.growth(), self.now.photo_numbers.shape)
        ridges = ridge_pixels(self.now, growth, 2 * MIN_PROBABILITY, MARGIN_PX)
        ours = self.core.holds(xy(self.stations))
        sampled_px = np.vstack([self.points_px[ours], ridges[["col", "row"]].to_numpy(float)])
        ridges[["col", "row"]] -= MARGIN_PX
        x, y = self.tile.to_world(sampled_px).T
        samples = [
            pd.DataFrame(sample_near(found, sampled_px), columns=CHANGE_CLASSES).assign(
                x=x, y=y, epoch=epoch
            )
            for epoch, found in self.looks.items()
        ]
        marks = cv2.dilate(np.nan_to_num(self.latest[..., [OLD, GONE, SEALED]]), np.ones((3, 3)))
        marks = marks[CORE, CORE][::MARK_CELLS, ::MARK_CELLS]
        rows, cols = np.nonzero(marks.max(axis=2) > MIN_PROBABILITY)
        marked_m = self.core.to_world(np.column_stack([cols, rows]) * CELL_PX * MARK_CELLS + 0.5)
        blocks = pd.concat(self.blocks).sort_values("matched", ascending=False, kind="stable")
        return {
            "ridges": ridges,
            "samples": pd.concat([empty_table(LOOKS | MARKS), *samples]).dropna(subset="added"),
            "slips": pd.DataFrame(self.slips_px, self.stations.index, ["opening_px", "shear_px"])[
                ours
            ],
            "marks": pd.DataFrame(np.hstack([marked_m, marks[rows, cols]]), columns=list(MARKS)),
            "blocks": blocks.drop_duplicates(["x", "y"]),
        }
