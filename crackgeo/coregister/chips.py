"""Find small squares of one picture's texture in another, many at a time."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crackgeo.core.arrays import Array, Mask, Points

PIXELS_AT_ONCE = 200_000  # of search windows, so that they stay in the processor's cache


@cache
def low_waves(size: int) -> tuple[Array, Array]:
    """The lower half of the Fourier basis, for rows and, without its mirror image, for columns."""
    waves = np.fft.fft(np.eye(size)).astype(np.complex64)
    return waves[np.abs(np.fft.fftfreq(size)) <= 0.25], waves[:, : size // 4 + 1].copy()


def correlations(chips: Array, windows: Array) -> Array:
    """Of each chip with its window, at every offset at which it fits.

    Texture has little in the upper frequencies, and few offsets are wanted. Matrix products that
    leave out the rest are five times faster than an FFT.
    """
    down, across = low_waves(windows.shape[1])

    def spectra(squares: Array) -> Array:
        count, side, _ = squares.shape
        rows = squares.reshape(-1, side) @ across[:side].view(np.float32)
        return np.asarray(down[:, :side] @ rows.view(np.complex64).reshape(count, side, -1))

    offsets, product = windows.shape[1] - chips.shape[1] + 1, spectra(windows)
    product *= spectra(chips).conj()
    product[..., 0] /= 2  # every other column stands for its mirror image too
    return np.asarray((down[:, :offsets].conj().T @ product @ across[:offsets].conj().T).real)


def squares(image: Array, corners: Array, side: int) -> Array:
    return np.asarray(sliding_window_view(image, (side, side))[corners[:, 1], corners[:, 0]])


def peaks(scores: Array) -> tuple[Array, Points, Mask]:
    """Per square of scores: the best place, the fraction of a pixel to add, and if it is inside."""
    count, side, _ = scores.shape
    best = np.column_stack(np.divmod(scores.reshape(count, -1).argmax(axis=1), side))[:, ::-1]
    inner = best.clip(1, side - 2)
    around = sliding_window_view(scores, (3, 3), (1, 2))[np.arange(count), *(inner - 1).T[::-1]]
    before, top, after = np.stack([around[:, 1], around[:, :, 1]], axis=-1).transpose(1, 0, 2)
    fraction = (after - before) / (2 * np.abs(2 * top - before - after) + 1e-6)
    return best, fraction, (best == inner).all(axis=1)


def find_chips(
    now: Array, then: Array, centres_px: Points, side: int, guesses_px: Points, reach: int
) -> Array:
    """Per chip of `now`: the shift near its guess that takes it to `then`, and their correlation.

    All three are 0 where there is no peak within reach.
    """
    wide, shape = side + 2 * reach, (*centres_px.shape[:-1], 3)
    corners = np.round(centres_px - side / 2).astype(int)
    starts = (corners + np.round(guesses_px).astype(int) - reach).reshape(-1, 2)
    corners = corners.reshape(-1, 2).clip(0, np.subtract(now.shape[::-1], side))
    starts = starts.clip(0, np.subtract(then.shape[::-1], wide))
    found, at_once = np.zeros((len(corners), 3)), max(PIXELS_AT_ONCE // wide**2, 1)
    for some in (np.s_[at : at + at_once] for at in range(0, len(found), at_once)):
        chips = squares(now, corners[some], side)
        best, fraction, inside = peaks(correlations(chips, squares(then, starts[some], wide)))
        ours, theirs = (
            one.reshape(len(chips), -1) for one in (chips, squares(then, starts[some] + best, side))
        )
        strength = np.sqrt(np.vecdot(ours, ours) * np.vecdot(theirs, theirs)) + 1e-6
        shifts = starts[some] + best + fraction - corners[some]
        found[some] = (
            np.column_stack([shifts, np.vecdot(ours, theirs) / strength]) * inside[:, None]
        )
    return found.reshape(shape)
