"""A folder of scans under review: what each starts from, how far it is, and saving its boxes."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from detdata.files import DataError, remove_scratch_files, write_bytes
from detdata.frames import Placement
from detdata.labels import label_file_for, read_labels
from detdata.labels.own import is_unedited_prediction
from detdata.layouts.own import labels_of
from detdata.pairing import scans_under
from detdata.placing import frame_doubt, place, place_unlabelled
from detdata.records import Labels, Scene
from detdata.review.label_file import Item, LabelFile, Record
from detdata.scans import SUFFIXES, read_scan
from detdata.settings import ScanSettings

_NO_BOXES = Labels(np.empty((0, 7)), ())

State = Literal["new", "predicted", "labelled", "edited", "done", "unreadable"]


class Progress(NamedTuple):
    state: State
    certainty: float | None = None
    """The mean score of the predicted boxes, and 0 if none was found."""
    names: tuple[str, ...] = ()


class Draft(NamedTuple):
    """All that the editor changes."""

    items: list[Item]
    done: bool


@dataclass(frozen=True)
class Sheet:
    """A scan's boxes, from when they were first opened."""

    placement: Placement
    target: Path
    """Where they are saved."""
    refusal: str | None
    """Why they cannot be."""
    file: LabelFile
    frame: Record
    """The up axis and units, where the file must state them."""
    first: Draft
    first_content: bytes | None
    draft: Draft
    version: str
    """Of `target`, when `draft` was read or saved."""


class Review:
    """The scans at any depth under a folder. Its methods may be called from several threads.

    `predict` gives a scan's boxes in its own frame and units, and is asked about scans without
    labels. `classes` are offered beside those that the labels have.
    """

    def __init__(
        self,
        folder: str | Path,
        settings: ScanSettings = ScanSettings(),
        predict: Callable[[Path], Labels] | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        self.folder, self._settings, self._predict = Path(folder), settings, predict
        if not self.folder.is_dir():
            raise DataError(f"{folder} is not a folder. Give the folder that holds the scans")
        self.scans = scans_under(self.folder)
        if not self.scans:
            raise DataError(f"{folder} holds no scan. Scans end in {', '.join(SUFFIXES)}")
        for parent in {scan.parent for scan in self.scans}:
            with suppress(OSError):  # a read-only folder can still be looked at
                remove_scratch_files(parent, ".json")
        self._stems = Counter(map(_stem, self.scans))
        self._classes = tuple(classes)
        self.progress = {scan: _progress_on_disk(scan) for scan in self.scans}
        self._predictions: dict[Path, Labels] = {}
        self._sheets: dict[Path, Sheet] = {}
        self._loaded: tuple[object, Scene, Placement] | None = None
        self._saving, self._loading, self._predicting = (threading.Lock() for _ in range(3))

    @property
    def classes(self) -> list[str]:
        labelled = (name for progress in self.progress.values() for name in progress.names)
        return sorted({*self._classes, *labelled})

    def least_certain_first(self) -> list[Path]:
        """The scans that are not done: those begun, the predicted, the new, and the labelled."""
        order = ["edited", "predicted", "new", "labelled"]
        waiting = {scan: p for scan, p in self.progress.items() if p.state in order}
        return sorted(
            waiting, key=lambda s: (order.index(waiting[s].state), waiting[s].certainty or 0)
        )

    def predict_all(self, stop: threading.Event) -> None:
        """Find out how certain the model is of each new scan. Nothing is written."""
        for scan in self.scans:
            # The pause lets a scan that is being opened go first.
            if self.progress[scan].state == "new" and not stop.wait(0.05):
                try:
                    self._prediction(scan)
                except DataError:  # opening the scan shows the reason
                    self.progress[scan] = Progress("unreadable")

    def open(self, scan: Path) -> Sheet:
        """The scan's labels as they are on disk now, or else the model's boxes."""
        with self._saving:
            sheet = self._sheets.get(scan)
            if sheet and not sheet.refusal and sheet.version == _version(_content(sheet.target)):
                return sheet
        try:
            sheet = self._sheets[scan] = self._read(scan)
        except DataError:
            self.progress[scan] = Progress("unreadable")
            raise
        return sheet

    def scene(self, scan: Path) -> Scene:
        """The points, in the frame of the scan's items."""
        placement = self.open(scan).placement
        return self._load(scan, Placement(placement.up, placement.units))[0]

    def save(self, scan: Path, draft: Draft, version: str) -> str:
        """Write atomically, unless the file has changed since `version`. Returns the new one."""
        with self._saving:
            sheet = self._sheets.get(scan)
            if sheet is None or not version == sheet.version == _version(_content(sheet.target)):
                raise DataError(
                    f"The labels of {scan} were changed in another tab or program. Reload the page"
                )
            if sheet.refusal:
                raise DataError(sheet.refusal)
            # With all edits undone, a prediction must not pass for labels.
            content = sheet.first_content
            if draft != sheet.first:
                top = sheet.frame | {"accepted": draft.done}
                content = sheet.file.text(draft.items, sheet.placement, top).encode()
            _write(sheet.target, content)
            self._sheets[scan] = replace(sheet, draft=draft, version=_version(content))
            self._note_progress(scan)
            return _version(content)

    def _read(self, scan: Path) -> Sheet:
        source = _label_file(scan)
        labelled = labels_of(scan, self._settings, source) if source else None
        ours = _ours(source)
        target = source if source and ours else scan.with_suffix(".json")
        refusal = None
        if self._stems[_stem(scan)] > 1:
            refusal = f"{scan} would share its label file with another scan. Rename one of them"
        elif source and not ours and _is_same(source, target):
            refusal = (
                f"{source} is another tool's file, and is never replaced. Rename it to "
                f"{scan.name}.json, and your corrections are saved beside it"
            )
        content = _content(target)
        _, placement = self._load(scan, labelled.placement if labelled else None)
        labels = labelled.labels if labelled else self._prediction(scan)
        if not labelled and labels.up and labels.units:  # a model may read the scan otherwise
            _, placement = self._load(scan, Placement(labels.up, labels.units))
        file = ours or LabelFile()
        draft = Draft(file.items(labels, placement), file.accepted is True)
        # What was merely assumed of someone's labels is not written into them.
        frame: Record = {
            key: getattr(placement, key)
            for key, default in (("units", "m"), ("up", "z"))
            if not labelled or getattr(self._settings, key) or getattr(placement, key) != default
        }
        self._note_progress(scan)
        return Sheet(
            placement, target, refusal, file, frame, draft, content, draft, _version(content)
        )

    def _load(self, scan: Path, stated: Placement | None) -> tuple[Scene, Placement]:
        """As training places it. Only the last scan is kept, since one may take gigabytes."""
        with self._loading:
            if stated and self._loaded and self._loaded[0] == (scan, stated.up, stated.units):
                return self._loaded[1:]
            self._loaded, up, units = None, self._settings.up, self._settings.units
            if stated is None:
                scene, placement = place_unlabelled(str(scan), read_scan(scan), "room", up, units)
            else:
                scene, placement = place(str(scan), read_scan(scan), stated, "room")
                if doubt := frame_doubt(scene, scale=not units, up=not up):
                    scene = replace(scene, notes=(doubt, *scene.notes))
            self._loaded = (scan, placement.up, placement.units), scene, placement
            return scene, placement

    def _prediction(self, scan: Path) -> Labels:
        if self._predict is None:
            return _NO_BOXES
        if scan not in self._predictions:
            with self._predicting:
                if scan not in self._predictions:
                    self._predictions[scan] = self._predict(scan)
            with self._saving:
                self._note_progress(scan)
        return self._predictions[scan]

    def _note_progress(self, scan: Path) -> None:
        progress = _progress_on_disk(scan)
        if progress.state == "new" and scan in self._predictions:
            progress = _predicted(self._predictions[scan])
        self.progress[scan] = progress


def _stem(scan: Path) -> tuple[Path, str]:
    return scan.parent, scan.stem.casefold()


def _is_same(a: Path, b: Path) -> bool:
    """As the reader sees it, to which letter case does not count."""
    return a.name.casefold() == b.name.casefold() and a.parent.samefile(b.parent)


def _label_file(scan: Path) -> Path | None:
    beside = scan.with_suffix(".json")  # a folder's cached listing may miss one just saved
    return beside if beside.exists() else label_file_for(scan)


def _ours(file: Path | None) -> LabelFile | None:
    return LabelFile.parse(file.read_bytes()) if file and file.suffix.lower() == ".json" else None


def _progress_on_disk(scan: Path) -> Progress:
    try:
        file = _label_file(scan)
        if file is None or file.suffix.lower() != ".json":  # labelled points are slow to read
            return Progress("labelled" if file else "new")
        labels, ours = read_labels(file), _ours(file)
    except DataError:
        return Progress("unreadable")
    if is_unedited_prediction(file):
        return _predicted(labels)
    if ours is None or ours.accepted is None:
        return Progress("labelled", names=labels.names)
    return Progress("done" if ours.accepted is True else "edited", names=labels.names)


def _predicted(labels: Labels) -> Progress:
    certainty = 0.0 if labels.scores is None or not labels.names else float(labels.scores.mean())
    return Progress("predicted", certainty, labels.names)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _version(content: bytes | None) -> str:
    return "none" if content is None else hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes | None) -> None:
    try:
        if content is None:
            path.unlink(missing_ok=True)
        else:
            write_bytes(path, content)
    except OSError as error:
        raise DataError(
            f"{path} cannot be written ({error.strerror}). Check the folder's rights and space"
        ) from error
