"""Label files with a box a line: MMDetection3D's form, and labelCloud's kitti_untransformed."""

from dataclasses import replace
from pathlib import Path

from detdata.files import DataError
from detdata.labels.tools import checked
from detdata.records import Labels
from detdata.text import dialect_of, is_blank, open_text


def read_lines(path: Path) -> Labels:
    """Words before the first box are a title or a header. An empty file has no box."""
    boxes: list[list[float]] = []
    names, z_is_centre, words = [], True, set()
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            dialect = dialect_of(line, path)
            fields = dialect.split(line)
            values = [dialect.number(field) for field in fields]
            numbers = [value for value in values if value is not None]
            if is_blank(line):
                continue
            if not boxes and len(numbers) < 4:
                words |= {field.lower() for field in fields}
                continue
            if len(fields) == 15 and None not in values[1:]:
                if numbers[-14:-7] != [0] * 7:
                    raise DataError(f"{path} is in KITTI's camera frame. Export it as centroid_abs")
                boxes.append([*numbers[-4:-1], *numbers[-5:-8:-1], numbers[-1]])
                names.append(fields[0])
            elif (
                len(fields) >= 8
                and None not in values[:7]
                and (len(fields) == 8 or values[7] is None)
            ):
                boxes.append(numbers[:7])
                names.append(" ".join(fields[7:]))
                z_is_centre = False
            else:
                raise DataError(
                    f"{path}, line {number}: {line.strip()[:80]!r} is "
                    "not 'x y z dx dy dz yaw name'. "
                    "Correct or remove the line"
                )
    if words and not boxes and "yaw" not in words:
        raise DataError(f"{path} has text but no box. Empty it if the scan has no object")
    return replace(checked(boxes, names, path), z_is_centre=z_is_centre)
