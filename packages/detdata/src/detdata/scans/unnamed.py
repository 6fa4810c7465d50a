"""Which of a table's unnamed columns are its colour."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError
from detdata.records import Floats

_MOST_COLUMNS = 32
"""Further ones are features or harmonics."""


def colour_column(table: NDArray[Any], source: object) -> int | None:
    """The place of red, or None if no three columns after x, y and z could be a colour."""
    sample = table[:: max(1, len(table) // 10_000), :_MOST_COLUMNS].astype(np.float64)
    sample = sample[np.isfinite(sample).all(1)]
    if not len(sample):
        return None
    triples = {start: sample[:, start : start + 3] for start in range(3, sample.shape[1] - 2)}
    normals = [start for start, triple in triples.items() if _are_normals(triple)]
    starts = [
        start
        for start, triple in triples.items()
        if _could_be_colour(triple) and all(abs(start - other) > 2 for other in normals[-1:])
    ]
    for is_likely in (_all_vary, _are_as_bright, _vary_together):
        starts = [start for start in starts if is_likely(triples[start])] or starts
    if len(starts) > 1:
        choices = " or ".join(f"{start + 1} to {start + 3}" for start in starts[:3])
        raise DataError(
            f"{source} may have its colour in columns {choices}. Name its columns, as by a header "
            "line 'x y z intensity r g b', or keep only positions and colour"
        )
    return starts[0] if starts else None


def _are_normals(triple: Floats) -> bool:
    lengths = np.linalg.norm(triple, axis=1)
    return bool(lengths.any()) and np.allclose(lengths[lengths > 0], 1, atol=1e-2)


def _could_be_colour(triple: Floats) -> bool:
    """Channels are all whole numbers, or all fractions but for those that are only off or on."""
    brightest, is_whole = triple.max(0), (triple == triple.round()).all(0)
    is_of_a_kind = is_whole.all() or not (is_whole & (brightest > 1)).any()
    is_one_scale = brightest.max() <= 8 * brightest[brightest > 0].min(initial=np.inf)
    return bool(
        triple.min() >= 0 and 0 < brightest.max() <= 65535 and is_of_a_kind and is_one_scale
    )


def _all_vary(triple: Floats) -> bool:
    return bool(np.ptp(triple, axis=0).all())


def _are_as_bright(triple: Floats) -> bool:
    return bool(triple.max() < 2 * triple.max(0).min())


def _vary_together(triple: Floats) -> bool:
    return _all_vary(triple) and bool(np.corrcoef(triple.T).min() > 0.3)
