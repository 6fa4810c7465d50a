"""Label files with a box a line: MMDetection3D's form, and labelCloud's two of KITTI."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from detdata.files import DataError, reading
from detdata.labels.tools import checked, labelcloud_format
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
                boxes.append(_from_kitti(numbers[-14:], path))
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


def _from_kitti(numbers: list[float], path: Path) -> list[float]:
    """labelCloud writes the scan's own frame and the camera's alike, with zeros for the image."""
    *image, height, width, length, x, y, z, yaw = numbers
    form, calibration = labelcloud_format(path), path.absolute().parent.parent / "calib" / path.name
    is_in_camera = form == "kitti" or any(image) or calibration.exists()
    if form == "kitti_untransformed" or not is_in_camera:
        return [x, y, z, length, width, height, yaw]
    if not calibration.exists():
        raise DataError(
            f"{path} is in KITTI's camera frame. Add {calibration}, or export it as centroid_abs"
        )
    with reading(calibration, "KITTI calibration"), open_text(calibration) as lines:
        matrices = {name.rstrip(":"): row for name, *row in filter(None, map(str.split, lines))}
        rectified, to_camera = (
            np.array(matrices[name], float).reshape(3, -1) for name in ("R0_rect", "Tr_velo_to_cam")
        )
        in_camera = np.linalg.solve(rectified, [x, y, z]) - to_camera[:, 3]
        x, y, bottom = np.linalg.solve(to_camera[:, :3], in_camera).tolist()
    return [x, y, bottom + height / 2, length, width, height, np.pi / 2 - yaw]
