"""A trained model, ready to find objects."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

import detheads
from dest3d.errors import UsageError
from dest3d.inputs import evaluation_cloud
from dest3d.model_file import ModelCard, read_model, write_model
from dest3d.network import Network
from detdata import Placement, Scan, Scene, read_scan, scan_from_array
from detdata.layouts.mmdet3d import indexed_scan
from detdata.settings import Units, Up
from detheads import Proposals


class Found(NamedTuple):
    """Objects, best first, in the scan's own frame and units."""

    boxes: NDArray[np.float64]
    """(n, 7): centre, size, and the yaw about the up axis."""
    labels: list[str]
    scores: NDArray[np.float32]


class Examined(NamedTuple):
    """The network's view of one scene, in the model's frame."""

    result: Proposals
    """What post-processing leaves."""
    stages: list[Proposals]
    """Each stage's boxes, before post-processing."""
    candidates: Tensor
    """(K, 3): the points that the queries started from."""
    points: Tensor
    """(N, 3): the input."""


class Detector:
    def __init__(self, card: ModelCard) -> None:
        """An untrained model. `load` gives a trained one."""
        self.card = card
        self.network = Network(
            card.settings, detheads.Task(card.mean_sizes, bool(card.settings.rotated))
        )

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device | None = None) -> Self:
        """Read a model file or a run folder, onto the GPU if there is one and no device is named."""
        card, weights = read_model(Path(path))
        with torch.random.fork_rng(devices=[]):
            detector = cls(card)
        try:
            detector.network.load_state_dict(weights)
        except RuntimeError as error:
            raise UsageError(
                f"{path} has weights that do not fit its settings. Copy it again"
            ) from error
        detector.network.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
        return detector

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.card, self.network.state_dict())

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def predict(
        self,
        scan: str | Path | Scan | ArrayLike,
        min_score: float = 0.3,
        *,
        up: Up = "z",
        units: Units = "m",
        tta: bool = False,
    ) -> Found:
        """Find the objects in a scan.

        Args:
            scan: a file, or an (N, 3) or (N, 6) array of positions and colours.
            up: the scan's vertical axis.
            tta: pool the boxes of the scan's four mirror images, in four times the time.
        """
        scene, placement = self.place(scan, up, units)
        return self.find(scene, placement, min_score, tta)

    def place(
        self, scan: str | Path | Scan | ArrayLike, up: Up, units: Units
    ) -> tuple[Scene, Placement]:
        """Bring a scan into the model's frame. A benchmark's scan goes where its index puts it."""
        name = "the scan"
        if isinstance(scan, str | Path):
            name, indexed = str(scan), indexed_scan(Path(scan))
            if indexed:
                return indexed.load(), indexed.alignment
            scan = read_scan(scan)
        elif not isinstance(scan, Scan):
            scan = scan_from_array(scan)
        placement = Placement(up, units).into(self.card.settings.inputs.frame, scan.xyz)
        return placement.scene(name, scan), placement

    def find(
        self, scene: Scene, placement: Placement, min_score: float, tta: bool = False
    ) -> Found:
        """The second half of `predict`."""
        found = detheads.for_best_class(self.examine(scene, tta=tta).result)
        boxes, labels, scores = (part[found.scores >= min_score].cpu().numpy() for part in found)
        return Found(placement.restore(boxes), [self.classes[label] for label in labels], scores)

    @torch.no_grad()
    def examine(self, scene: Scene, seed: int = 0, tta: bool = False) -> Examined:
        """Run the network and its post-processing on a scene in the model's frame."""
        settings, network = self.card.settings, self.network.eval()
        cloud = evaluation_cloud(scene, settings.inputs, seed).to(network.head.mean_sizes.device)
        output = network([cloud])
        stages = [Proposals(*(part[0] for part in stage)) for stage in network.proposals(output)]
        pool = stages[-settings.postprocess.stages :]
        for mirror in [(-1, 1), (1, -1), (-1, -1)] if tta else []:
            pool += self._mirrored(cloud, *mirror)
        pooled = Proposals(*map(torch.cat, zip(*pool, strict=True)))
        candidates = output.selection.points[0, output.selection.index[0]]
        return Examined(self.postprocess(pooled, cloud[:, :3]), stages, candidates, cloud[:, :3])

    def postprocess(self, proposals: Proposals, points: Tensor) -> Proposals:
        keep = detheads.survivors(proposals, points, self.card.settings.postprocess)
        return Proposals(*(part[keep] for part in proposals))

    def _mirrored(self, cloud: Tensor, x: int, y: int) -> list[Proposals]:
        settings, signs = self.card.settings, cloud.new_ones(cloud.shape[1])
        signs[: 3 + 3 * settings.inputs.xyz] = cloud.new_tensor(
            [x, y, 1] * (1 + settings.inputs.xyz)
        )
        stages = self.network.proposals(self.network([cloud * signs]))[
            -settings.postprocess.stages :
        ]
        back = cloud.new_tensor([x, y, 1, 1, 1, 1, x * y])
        turn = cloud.new_tensor([0] * 6 + [torch.pi * (x < 0 and bool(settings.rotated))])
        return [Proposals(boxes[0] * back + turn, o[0], p[0]) for boxes, o, p in stages]
