"""Whether one model beats another on held-out photos by more than the luck of their choice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgeo.ml.evaluation.photos import PhotoResult, headline_scores, overall_scores

MIN_PHOTOS = 10  # resampling fewer says little about the photos that were not taken
RESAMPLES = 200
PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Gain:
    """One score before and after training, on the same held-out photos."""

    title: str
    before: float
    after: float
    photos: int
    interval: tuple[float, float] | None  # holds 95% of the differences; None if photos are too few

    def __str__(self) -> str:
        scores = f"{self.title}: {self.before:.3f} before, {self.after:.3f} after."
        if self.interval is None:
            return (
                f"{scores} Too few photos are held out to show a gain: {self.photos}. "
                f"Put {MIN_PHOTOS} or more in a val/ folder."
            )
        low, high = self.interval
        if low > 0:
            verdict = "That is a gain"
        elif high < 0:
            verdict = "That is a loss, so keep the model that you had"
        else:
            verdict = f"{self.photos} held-out photos are too few to show so small a difference"
        return f"{scores} {verdict} (95% interval {low:+.3f} to {high:+.3f})."


def measure_gains(before: Sequence[PhotoResult], after: Sequence[PhotoResult]) -> list[Gain]:
    """Compare two models' results on the same images, by a paired bootstrap.

    The tiles of one photo share its name, and are drawn together because they are alike.
    """
    tiles_by_photo = defaultdict(list)
    for index, result in enumerate(before):
        tiles_by_photo[result.name].append(index)
    photos = list(tiles_by_photo.values())

    def headlines(chosen: Sequence[int]) -> list[dict[str, float]]:
        tiles = [tile for photo in chosen for tile in photos[photo]]
        samples = ([results[tile] for tile in tiles] for results in (before, after))
        return [headline_scores(overall_scores(sample, threshold=0)) for sample in samples]

    differences = defaultdict(list)
    if len(photos) >= MIN_PHOTOS:
        for chosen in np.random.default_rng(0).integers(len(photos), size=(RESAMPLES, len(photos))):
            old, new = headlines(chosen)
            for title in old.keys() & new.keys():
                differences[title].append(new[title] - old[title])
    intervals = {t: tuple(np.percentile(d, PERCENTILES).tolist()) for t, d in differences.items()}
    old, new = headlines(range(len(photos)))
    return [Gain(t, old[t], new[t], len(photos), intervals.get(t)) for t in old if t in new]
