"""Reading label files."""

import json
from pathlib import Path

from pydantic import ValidationError

from detdata.files import DataError, reading
from detdata.labels.own import parse_own
from detdata.records import Labels


def read_labels(path: str | Path) -> Labels:
    """Read the boxes of one scan."""
    path = Path(path)
    with reading(path, "JSON file"):
        document = json.loads(
            path.read_bytes(),
            object_pairs_hook=lambda pairs: {key.strip().lower(): value for key, value in pairs},
        )
    try:
        return parse_own(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
        raise DataError(
            f"{path}, at {place.lstrip('.') or 'the top'}: {fault['msg']}. Labels look like "
            '{"boxes": [{"label": "chair", "center": [1, 2, 0.4], "size": [0.5, 0.5, 0.8]}]}'
        ) from error
