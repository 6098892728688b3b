"""Smooth fields over the ground: terrain heights, and the displacements between surveys."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from crackgeo.core.arrays import Array, FloatArray, Points
from crackgeo.core.files import atomically
from crackgeo.core.tiles import Bounds

MAX_NODES = 20_000
PLANE_ROUNDS, PLATE_ROUNDS = 8, 4  # of reweighting against outliers
INVERSION_ROUNDS = 6
# Far from any point, this faint pull towards the plane stops the plate from curling away.
PULL_TO_PLANE = 1e-3


@dataclass(frozen=True)
class GroundField:
    """Values at regular nodes, which are bilinear between the nodes and level beyond them.

    Terrain has one channel, the height. A placement has two, the shift east and north. Calling the
    field with positions (..., 2) gives its values there (..., channels).
    """

    origin_m: Points  # the south-western node
    cell_m: float
    values: Array  # (northwards, eastwards, channel)

    @classmethod
    def no_shift(cls) -> "GroundField":
        """Return the placement of a survey that is already in the site's frame."""
        return cls(np.zeros(2), 1.0, np.zeros((1, 1, 2)))

    @classmethod
    def load(cls, path: Path) -> "GroundField":
        with np.load(path) as saved:
            return cls(saved["origin_m"], float(saved["cell_m"]), saved["values"])

    def save(self, path: Path) -> None:
        with atomically(path) as draft:
            np.savez(draft, origin_m=self.origin_m, cell_m=self.cell_m, values=self.values)

    def nodes_m(self) -> Points:
        """Return the position of every node, as (northwards, eastwards, 2)."""
        rows, cols, _ = self.values.shape
        return np.asarray(self.origin_m + self.cell_m * np.indices((cols, rows)).T)

    def filled(self) -> "GroundField":
        """Return the field with the nearest value in place of each NaN."""
        holes = np.isnan(self.values[..., 0])
        nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
        return GroundField(self.origin_m, self.cell_m, self.values[tuple(nearest)])

    def seen_through(self, placement: "GroundField") -> "GroundField":
        """Resample this field from a survey's own frame into the site's frame."""
        shift_m = placement(self.origin_m[None])[0]
        nodes_m = self.nodes_m() - shift_m
        return GroundField(self.origin_m - shift_m, self.cell_m, self(nodes_m + placement(nodes_m)))

    def __call__(self, xy_m: Points) -> Array:
        row_col = np.moveaxis((xy_m - self.origin_m)[..., ::-1] / self.cell_m, -1, 0)
        sampled = [
            ndimage.map_coordinates(channel, row_col, float, order=1, mode="nearest")
            for channel in np.moveaxis(self.values, -1, 0)
        ]
        return np.stack(sampled, axis=-1)


def to_site_frame(ground: shapely.Geometry, placement: GroundField) -> shapely.Geometry:
    """Move polygons from a survey's own frame into the site's, by inverting its placement."""
    if ground.is_empty:
        return ground

    def invert(own_m: Points) -> Points:
        site_m = own_m
        for _ in range(INVERSION_ROUNDS):
            site_m = own_m - placement(site_m)
        return site_m

    return shapely.transform(ground.segmentize(ground.length / 200), invert).buffer(0)


def robust_weights(residuals: Array, noise: float) -> FloatArray:
    """Weigh `residuals` (n, channels) by Geman and McClure, at a scale of at least `noise`."""
    size = np.linalg.norm(residuals, axis=1)
    scale = max(2 * np.median(size), noise)
    return np.asarray(1 / (1 + (size / scale) ** 2) ** 2)


def bending_energy(rows: int, cols: int) -> sparse.csr_array:
    """Return the matrix E for which `v @ E @ v` is the thin-plate energy of a grid's values."""

    def derivative(size: int, order: int) -> sparse.csr_array:
        matrix = sparse.eye_array(size, format="csr")
        for _ in range(order):
            matrix = matrix[1:] - matrix[:-1]
        return matrix

    orders = ((0, 2), (1, 1), (1, 1), (2, 0))  # the mixed derivative counts twice
    terms = [sparse.kron(derivative(rows, dy), derivative(cols, dx)) for dy, dx in orders]
    return sparse.csr_array(sum(term.T @ term for term in terms))


def bilinear_matrix(col_row: Points, rows: int, cols: int) -> sparse.csr_array:
    """Return the matrix that interpolates a grid's flattened values at `col_row` (n, 2)."""
    count = len(col_row)
    corners = col_row.astype(int)[:, None] + [(0, 0), (1, 0), (0, 1), (1, 1)]
    shares = (1 - np.abs(col_row[:, None] - corners)).prod(axis=2)
    places = (np.repeat(np.arange(count), 4), (corners @ (1, cols)).ravel())
    return sparse.csr_array((shares.ravel(), places), shape=(count, rows * cols))


def fit_field(
    xy_m: Points, values: Array, bounds_m: Bounds, cell_m: float, stiffness: float, noise: float
) -> GroundField:
    """Fit a plane plus a thin plate to `values` (n, channels) at `xy_m`, ignoring outliers.

    The field covers `bounds_m` with nodes at least `cell_m` apart. `stiffness` weighs its bending
    against its misses. A miss under `noise`, in the unit of `values`, is never an outlier.
    """
    origin, extent = np.array(bounds_m[:2]), np.subtract(bounds_m[2:], bounds_m[:2])
    cell_m = max(cell_m, float(np.sqrt(extent.prod() / MAX_NODES)))
    cols, rows = (extent / cell_m).astype(int) + 3
    col_row = ((xy_m - origin) / cell_m).clip(0, (cols - 1.001, rows - 1.001))
    centre = col_row.mean(axis=0)

    linear = np.column_stack([col_row - centre, np.ones(len(col_row))])
    weights: FloatArray = np.ones(len(col_row))
    for _ in range(PLANE_ROUNDS):
        root = np.sqrt(weights)[:, None]
        plane = np.linalg.lstsq(linear * root, values * root, rcond=None)[0]
        residuals = values - linear @ plane
        weights = robust_weights(residuals, noise)

    design = bilinear_matrix(col_row, rows, cols)
    pull = PULL_TO_PLANE * sparse.eye_array(rows * cols)
    penalty = stiffness * (bending_energy(rows, cols) + pull)
    weights = np.sqrt(weights)  # what the plane misses, the plate may yet fit
    for _ in range(PLATE_ROUNDS):
        weighted = design.T * weights
        plate = splu(sparse.csc_array(weighted @ design + penalty)).solve(weighted @ residuals)
        weights = robust_weights(residuals - design @ plate, noise)

    nodes = np.stack(np.meshgrid(np.arange(cols), np.arange(rows)), axis=-1) - centre
    return GroundField(origin, cell_m, nodes @ plane[:2] + plane[2] + plate.reshape(rows, cols, -1))
