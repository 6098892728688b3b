"""Find chips, which are small squares of one picture's texture, in another picture."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crackgeo.core.arrays import Array, FloatArray, IntArray, Mask, Points

PIXELS_AT_ONCE = 200_000  # of search windows, so that they stay in the processor's cache
# The last axis of what `find_chips` returns: a shift in columns and rows, then a correlation.
SHIFT, CORRELATION = np.s_[..., :2], np.s_[..., 2]


@cache
def low_frequency_basis(size: int) -> tuple[Array, Array]:
    """Return the DFT matrices, down and across, for the lower half of a square's frequencies.

    The one across leaves out the negative frequencies, which mirror the positive in a real image.
    """
    waves = np.fft.fft(np.eye(size)).astype(np.complex64)
    return waves[np.abs(np.fft.fftfreq(size)) <= 0.25], waves[:, : size // 4 + 1].copy()


def cross_correlate(chips: Array, windows: Array) -> FloatArray:
    """Correlate each chip (n, s, s) with its window (n, w, w), at every offset at which it fits.

    Both are float32. The result (n, w - s + 1, w - s + 1) is that of `cv2.matchTemplate` with
    `TM_CCORR`, scaled, and without the upper frequencies. Texture has little in those, and few
    offsets are wanted, so matrix products that leave out the rest are much faster than an FFT.
    """
    down, across = low_frequency_basis(windows.shape[1])

    def spectra(squares: Array) -> Array:
        count, side, _ = squares.shape
        # A real matrix times a complex one is a real product over the interleaved parts.
        rows = squares.reshape(-1, side) @ across[:side].view(np.float32)
        return np.asarray(down[:, :side] @ rows.view(np.complex64).reshape(count, side, -1))

    product = spectra(windows)
    product *= spectra(chips).conj()
    product[..., 0] /= 2  # every other column stands for its mirror image too
    offsets = windows.shape[1] - chips.shape[1] + 1
    return np.asarray((down[:, :offsets].conj().T @ product @ across[:offsets].conj().T).real)


def cut_squares(image: Array, corners: IntArray, side: int) -> Array:
    """Return the squares (n, side, side) whose top left columns and rows are `corners` (n, 2)."""
    return np.asarray(sliding_window_view(image, (side, side))[corners[:, 1], corners[:, 0]])


def find_peaks(scores: FloatArray) -> tuple[IntArray, Points, Mask]:
    """Find the highest of each square of `scores` (n, side, side).

    Returns its column and row, the fraction of a pixel that a parabola through its neighbours adds,
    and whether it is inside the square. A maximum on the rim may be the flank of a peak beyond it.
    """
    count, side, _ = scores.shape
    rows, cols = np.divmod(scores.reshape(count, -1).argmax(axis=1), side)
    best = np.column_stack([cols, rows])
    inner = best.clip(1, side - 2)
    neighbourhoods = sliding_window_view(scores, (3, 3), axis=(1, 2))
    around = neighbourhoods[np.arange(count), inner[:, 1] - 1, inner[:, 0] - 1]
    across_and_down = np.stack([around[:, 1], around[:, :, 1]], axis=-1)
    before, top, after = across_and_down.transpose(1, 0, 2)
    fraction = (after - before) / (2 * np.abs(2 * top - before - after) + 1e-6)
    return best, fraction, (best == inner).all(axis=1)


def normalised_correlation(first: Array, second: Array) -> FloatArray:
    """Return the cosine between each pair of squares (n, side, side), from -1 to 1."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    strength = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second)) + 1e-6
    return np.asarray(np.vecdot(first, second) / strength)


def find_chips(
    now: Array, then: Array, centres_px: Points, side: int, guesses_px: Points, reach: int
) -> Array:
    """Find in the texture `then` each chip of the texture `now`, within `reach` of its guess.

    The chips are `side` pixels wide, around `centres_px` (..., 2). The result (..., 3) holds the
    `SHIFT` in pixels that takes each to `then`, and their normalised `CORRELATION`. All three
    numbers are 0 where there is no peak within reach.
    """
    window_side = side + 2 * reach
    corners = np.round(centres_px - side / 2).astype(int)
    window_corners = (corners + np.round(guesses_px).astype(int) - reach).reshape(-1, 2)
    window_corners = window_corners.clip(0, np.subtract(then.shape[::-1], window_side))
    corners = corners.reshape(-1, 2).clip(0, np.subtract(now.shape[::-1], side))
    found = np.zeros((len(corners), 3))
    batch_size = max(PIXELS_AT_ONCE // window_side**2, 1)
    for start in range(0, len(found), batch_size):
        batch = slice(start, start + batch_size)
        chips = cut_squares(now, corners[batch], side)
        windows = cut_squares(then, window_corners[batch], window_side)
        best, fraction, is_inside = find_peaks(cross_correlate(chips, windows))
        match_corners = window_corners[batch] + best
        correlation = normalised_correlation(chips, cut_squares(then, match_corners, side))
        shifts = match_corners + fraction - corners[batch]
        found[batch] = np.column_stack([shifts, correlation]) * is_inside[:, None]
    return found.reshape(*centres_px.shape[:-1], 3)
