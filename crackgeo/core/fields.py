"""Smooth fields over the ground: terrain heights, and the shifts between surveys."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from crackgeo.core.arrays import Array, Points
from crackgeo.core.files import atomically
from crackgeo.core.tiles import Bounds

MAX_NODES = 20_000


@dataclass(frozen=True)
class GroundField:
    """Values (north, east, channel) at regular nodes, bilinear between them and level beyond."""

    origin_m: Array
    cell_m: float
    values: Array

    @classmethod
    def no_shift(cls) -> "GroundField":
        return cls(np.zeros(2), 1.0, np.zeros((1, 1, 2)))

    @classmethod
    def load(cls, path: Path) -> "GroundField":
        with np.load(path) as saved:
            return cls(saved["origin_m"], float(saved["cell_m"]), saved["values"])

    def save(self, path: Path) -> None:
        with atomically(path) as draft:
            np.savez(draft, origin_m=self.origin_m, cell_m=self.cell_m, values=self.values)

    def nodes_m(self) -> Points:
        return np.asarray(self.origin_m + self.cell_m * np.indices(self.values.shape[1::-1]).T)

    def filled(self) -> "GroundField":
        """With the nearest value in place of each NaN."""
        holes = np.isnan(self.values[..., 0])
        nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
        return GroundField(self.origin_m, self.cell_m, self.values[tuple(nearest)])

    def seen_through(self, placement: "GroundField") -> "GroundField":
        """This field of a survey's own frame, in the site's frame."""
        shift_m = placement(self.origin_m[None])[0]
        nodes_m = self.nodes_m() - shift_m
        return GroundField(self.origin_m - shift_m, self.cell_m, self(nodes_m + placement(nodes_m)))

    def __call__(self, xy_m: Points) -> Array:
        nodes = np.moveaxis((xy_m - self.origin_m)[..., ::-1] / self.cell_m, -1, 0)
        channels = np.moveaxis(self.values, -1, 0)
        sampled = [
            ndimage.map_coordinates(c, nodes, float, order=1, mode="nearest") for c in channels
        ]
        return np.stack(sampled, axis=-1)


def robust_weights(residuals: Array, noise: float) -> Array:
    size = np.linalg.norm(residuals, axis=1)
    return np.asarray(1 / (1 + (size / max(2 * np.median(size), noise)) ** 2) ** 2)


def bending(rows: int, cols: int) -> sparse.csr_array:
    """The thin-plate energy of a grid of nodes."""

    def derivative(size: int, order: int) -> sparse.csr_array:
        matrix = sparse.eye_array(size, format="csr")
        for _ in range(order):
            matrix = matrix[1:] - matrix[:-1]
        return matrix

    terms = [sparse.kron(derivative(rows, n), derivative(cols, 2 - n)) for n in (0, 1, 1, 2)]
    return sparse.csr_array(sum(term.T @ term for term in terms))


def fit_field(
    xy_m: Points, values: Array, bounds_m: Bounds, cell_m: float, stiffness: float, noise: float
) -> GroundField:
    """A plane plus a thin plate through `values` (n, channel), deaf to outliers beyond `noise`."""
    origin, extent = np.array(bounds_m[:2]), np.subtract(bounds_m[2:], bounds_m[:2])
    cell_m = max(cell_m, float(np.sqrt(extent.prod() / MAX_NODES)))
    cols, rows = (extent / cell_m).astype(int) + 3
    at = ((xy_m - origin) / cell_m).clip(0, (cols - 1.001, rows - 1.001))

    linear, weights = np.column_stack([at - at.mean(axis=0), np.ones(len(at))]), np.ones(len(at))
    for _ in range(8):
        root = np.sqrt(weights)[:, None]
        plane = np.linalg.lstsq(linear * root, values * root, rcond=None)[0]
        rest = values - linear @ plane
        weights = robust_weights(rest, noise)

    corners = at.astype(int)[:, None] + [(0, 0), (1, 0), (0, 1), (1, 1)]
    shares = (1 - np.abs(at[:, None] - corners)).prod(axis=2)
    places = (np.repeat(np.arange(len(at)), 4), (corners @ (1, cols)).ravel())
    design = sparse.csr_array((shares.ravel(), places), shape=(len(at), rows * cols))
    # Far from any point, the faint pull towards the plane stops the plate from curling away.
    penalty = stiffness * (bending(rows, cols) + 1e-3 * sparse.eye_array(rows * cols))
    weights = np.sqrt(weights)
    for _ in range(4):
        weighted = design.T * weights
        plate = splu(sparse.csc_array(weighted @ design + penalty)).solve(weighted @ rest)
        weights = robust_weights(rest - design @ plate, noise)

    nodes = np.stack(np.meshgrid(np.arange(cols), np.arange(rows)), axis=-1) - at.mean(axis=0)
    return GroundField(origin, cell_m, nodes @ plane[:2] + plane[2] + plate.reshape(rows, cols, -1))
