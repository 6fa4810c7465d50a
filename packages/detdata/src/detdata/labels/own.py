"""Our own label file: `{"boxes": [{"label", "center", "size", "yaw"}], "units", "up"}`."""

import json
import re
import zlib
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from detdata.files import DataError, write_text
from detdata.records import Labels
from detdata.settings import Units, Up

_EXAMPLE = '{"boxes": [{"label": "chair", "center": [1, 2, 0.4], "size": [0.5, 0.5, 0.8]}]}'

_Length = Annotated[float, Field(gt=0)]
_lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

# Other keys are the user's own business. These would change the boxes if they were understood.
_LOOKALIKES = {
    "yaw": r"(.*[_ ])?(rot|quat|angle|heading|theta|orient|euler|yaw|azimuth).*"
    r"|r_?[xyz]|q_?[wxyz]?|psi|phi|turn|pose|matrix|transform|axes|direction",
    "units": "unit",
    "up": "up_?axis",
}


class _Record(BaseModel):
    model_config = ConfigDict(
        allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _no_lookalikes(cls, given: Any) -> Any:
        for key in cls.model_fields.keys() & _LOOKALIKES.keys():
            for other in given if isinstance(given, dict) and key not in given else ():
                if re.fullmatch(_LOOKALIKES[key], other):
                    raise ValueError(f"'{other}' is not read; call it '{key}'")
        return given


class _Box(_Record):
    label: Annotated[str, Field(min_length=1)]
    center: tuple[float, float, float] = Field(validation_alias=AliasChoices("center", "centre"))
    size: tuple[_Length, _Length, _Length]
    yaw: float | None = None
    score: float | None = None


class _File(_Record):
    boxes: list[_Box]
    units: Annotated[Units | None, _lower] = None
    up: Annotated[Up | None, _lower] = None


def parse_own(document: Any, path: Path) -> Labels:
    try:
        file = _File.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
        raise DataError(
            f"{path}, at {place.lstrip('.') or 'the top'}: "
            f"{fault['msg']}. Labels look like {_EXAMPLE}"
        ) from error
    boxes = np.array([[*box.center, *box.size, box.yaw or 0] for box in file.boxes]).reshape(-1, 7)
    scores = None
    if any(box.score is not None for box in file.boxes):  # a box added by hand is a sure one
        scores = np.array([1.0 if box.score is None else box.score for box in file.boxes])
    return Labels(boxes, tuple(box.label for box in file.boxes), scores, file.units, file.up)


def write_labels(path: str | Path, labels: Labels) -> None:
    """Write one box a line, which is easy to correct by hand."""
    lines = []
    for index, (name, box) in enumerate(zip(labels.names, labels.boxes.astype(float), strict=True)):
        center, size = box[:3].round(6).tolist(), box[3:6].round(6).clip(min=1e-6).tolist()
        fields = {"label": name, "center": center, "size": size, "yaw": round(box[6], 6)}
        if labels.scores is not None:
            fields["score"] = round(float(labels.scores[index]), 4)
        lines.append("\n  " + json.dumps(fields, ensure_ascii=False, allow_nan=False))
    rest = (
        f'"units": {json.dumps(labels.units or "m")}, "up": "{labels.up or "z"}", '
        f'"boxes": [{",".join(lines)}\n]}}\n'
    )
    seal = "" if labels.scores is None else f'"checksum": {zlib.crc32(rest.encode())}, '
    write_text(Path(path), "{" + seal + rest)


def is_unedited_prediction(path: Path) -> bool:
    """Whether replacing the file loses nobody's work: it is just as `write_labels` left it."""
    match = re.fullmatch(
        r'\{"checksum": (\d+), (.*)', path.read_text("utf-8", "replace"), re.DOTALL
    )
    return match is not None and int(match[1]) == zlib.crc32(match[2].encode())
