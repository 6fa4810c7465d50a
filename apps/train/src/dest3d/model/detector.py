"""A trained model, ready to find objects."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils._pytree import tree_map

import detheads
from dest3d.config.card import ModelCard
from dest3d.config.hardware import Precision, products_in, require_precision, require_triton_tools
from dest3d.errors import UsageError
from dest3d.model.graphs import Function, captured
from dest3d.model.model_file import read_model, write_model
from dest3d.model.network import Network, bounds_of
from dest3d.model.predictions import Found, ScenePredictions
from dest3d.model.tiling import predict_by_tiles, predict_crowded
from detdata import Placement, Scan, Scene, place_scan
from detdata.inputs import evaluation_sample, to_cloud
from detdata.orientation import wall_yaw
from detdata.settings import Units, Up
from detdata.tiling import is_floor, storeys
from detheads import Proposals
from pcbackbones import ScenePoints

type AnyScan = str | Path | Scan | ArrayLike


class Detector:
    """A network with its classes and preprocessing. It turns a scan into labelled boxes."""

    def __init__(self, card: ModelCard) -> None:
        """An untrained model. `load` gives a trained one."""
        self.card = card
        self.precision: Precision = "float32"
        """Of the network's matrix products. Positions and boxes stay in float32."""
        self._graph: Function | None = None
        self.network = Network(
            card.settings, detheads.Task(card.mean_sizes, bool(card.settings.rotated))
        )

    @classmethod
    def load(
        cls,
        path: str | Path,
        device: str | torch.device | None = None,
        precision: Precision = "float32",
    ) -> Self:
        """Read a model file, a run folder or "starter". By default it goes onto any GPU."""
        card, weights = read_model(Path(path))
        with torch.random.fork_rng(devices=[]):
            detector = cls(card)
        try:
            detector.network.load_state_dict(weights)
        except RuntimeError as error:
            raise UsageError(
                f"{path} has weights that do not fit its settings. Copy it again"
            ) from error
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda":
            require_triton_tools()
        require_precision(precision, device.type)
        detector.network.to(device).eval()
        detector.precision = precision
        return detector

    @torch.no_grad()
    def use_cuda_graph(self) -> None:
        """Predict by replaying the network as a CUDA graph. Do not move the model afterwards.

        A sparse backbone stays outside the graph, since its shapes change with each scan.
        """
        inputs = self.card.settings.inputs
        if self._device.type != "cuda" or not (self._is_sparse or inputs.eval_points):
            raise UsageError(
                "A CUDA graph needs a model on a GPU, with a fixed number of points or a sparse "
                "backbone. Predict without it"
            )
        self.network.eval()
        cloud = torch.rand(inputs.eval_points or 1000, 3 + inputs.features, device=self._device)
        with self._in_precision():
            if self._is_sparse:
                self._graph = captured(self._decode, *self._encode(cloud))
            else:
                self._graph = captured(lambda cloud: self._decode(*self._encode(cloud)), cloud)

    def save(self, path: str | Path, half: bool = False) -> None:
        """With `half`, matrices are stored in float16, which halves the file."""
        weights = self.network.state_dict()
        if half:
            weights = {name: w.half() if w.ndim > 1 else w for name, w in weights.items()}
        write_model(Path(path), self.card, weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @overload
    def predict(
        self,
        scan: list[AnyScan],
        min_score: float | None = ...,
        *,
        up: Up | None = ...,
        units: Units | None = ...,
        tta: bool = ...,
    ) -> list[Found]: ...
    @overload
    def predict(
        self,
        scan: AnyScan,
        min_score: float | None = ...,
        *,
        up: Up | None = ...,
        units: Units | None = ...,
        tta: bool = ...,
    ) -> Found: ...
    def predict(
        self,
        scan: Any,
        min_score: float | None = None,
        *,
        up: Up | None = None,
        units: Units | None = None,
        tta: bool = False,
    ) -> Found | list[Found]:
        """Find the objects in a scan of a room or of a whole floor.

        Args:
            scan: a file, or an (N, 3) or (N, 6) array of positions and colours. A list of
                scans gives a list of results.
            min_score: by default the model's own, which its training run picked.
            up: the scan's vertical axis. By default what the file or the room shows, or else z.
            units: a name such as "mm", or a unit's length in metres. Likewise, or else metres.
            tta: pool the boxes of the scan's four mirror images, in four times the time.
        """
        if isinstance(scan, list | tuple) and all(map(_is_scan, scan)):
            scans: Sequence[AnyScan] = scan
            return [self.predict(one, min_score, up=up, units=units, tta=tta) for one in scans]
        scene, placement = place_scan(scan, self.card.settings.inputs.frame, up, units)
        least = self.card.min_score if min_score is None else min_score
        return self.find(scene, placement, least, tta)

    def find(
        self, scene: Scene, placement: Placement, min_score: float, tta: bool = False
    ) -> Found:
        """The second half of `predict`, for a scene that is in the model's frame."""
        result = self.predict_scene(scene, tta=tta).result
        scores, order = result.objectness.sort(descending=True, stable=True)
        best = result.where(order[scores >= min_score])
        return Found(
            placement.restore(best.boxes.numpy()),
            [self.classes[label] for label in best.probabilities.argmax(-1).tolist()],
            best.objectness.numpy(),
            None if best.features is None else best.features.numpy(),
        )

    @torch.no_grad()
    def predict_scene(
        self, scene: Scene, seed: int = 0, tta: bool = False, by_stage: bool = False
    ) -> ScenePredictions:
        """Run the network and its post-processing on a scene in the model's frame.

        Args:
            seed: of the draw of points.
            by_stage: also post-process each decoder layer's boxes by themselves.
        """
        if scene.storeys:
            return ScenePredictions.join(
                self.predict_scene(storey, seed, tta, by_stage).restored(Placement(shift=shift))
                for storey, shift in storeys(scene)
            )
        inputs, turn = self.card.settings.inputs, None
        if inputs.align and not scene.is_room and (yaw := wall_yaw(scene.xyz)):
            turn = Placement(yaw=yaw).into(inputs.frame, scene.xyz)
            scene = replace(scene, xyz=turn.points(scene.xyz))
        once = partial(self._room, seed=seed, tta=tta, by_stage=by_stage)
        predict_room = partial(predict_crowded, predict_room=once, card=self.card)
        if inputs.tile is not None and is_floor(scene, inputs.tile):
            found = predict_by_tiles(scene, predict_room, self.card)
        else:
            found = predict_room(scene)
        return found if turn is None else found.restored(turn)

    def _room(self, scene: Scene, seed: int, tta: bool, by_stage: bool) -> ScenePredictions:
        settings = self.card.settings
        scene = evaluation_sample(scene, settings.inputs, seed)
        cloud = self._cloud(scene)
        stages, candidates = self._stages(cloud)
        mirrors = [(-1, -1), (-1, 1), (1, -1)][: 3 if tta else settings.mirrors - 1]
        views = [stages, *(self._mirrored_stages(scene, *mirror) for mirror in mirrors)]
        pool = Proposals.join(s for view in views for s in view[-settings.postprocess.stages :])

        found = [pool, *stages] if by_stage else [pool]
        kept = [detheads.survivors(part, cloud[:, :3], settings.postprocess) for part in found]
        candidates, kept, found = _on_host((candidates, kept, found), self._device)
        winners = list(map(Proposals.where, found, kept))
        if overlap := settings.postprocess.voting:
            winners = [detheads.voted(*pair, overlap) for pair in zip(winners, found, strict=True)]
        return ScenePredictions(winners[0], winners[1:], candidates)

    def _cloud(self, scene: Scene) -> Tensor:
        cloud = torch.from_numpy(to_cloud(scene, self.card.settings.inputs))
        return cloud.to(self._device, non_blocking=self._device.type == "cuda")

    def _stages(self, cloud: Tensor) -> tuple[list[Proposals], Tensor]:
        """Each stage's boxes, and the queries' points."""
        *fields, states, starts = self._propose(cloud)
        # Every stage's box gets its query's last state, so that pooled stages share one space.
        return [s._replace(features=states) for s in map(Proposals, *fields)], starts

    def _mirrored_stages(self, scene: Scene, x: int, y: int) -> list[Proposals]:
        """Each stage's boxes for a mirror image, mirrored back."""
        cloud = self._cloud(replace(scene, xyz=scene.xyz * np.array([x, y, 1], np.float32)))
        back = cloud.new_tensor([x, y, 1, 1, 1, 1, x * y])
        turn = cloud.new_tensor([0] * 6 + [torch.pi if x < 0 and self.card.settings.rotated else 0])
        return [s._replace(boxes=s.boxes * back + turn) for s in self._stages(cloud)[0]]

    def _propose(self, cloud: Tensor) -> list[Tensor]:
        """Boxes, objectness and probabilities by stage; then the queries' states and points."""
        if self.network.training:
            self.network.eval()
        if self._graph and not self._is_sparse:
            return self._graph(cloud)
        with self._in_precision():
            return (self._graph or self._decode)(*self._encode(cloud))

    @contextmanager
    def _in_precision(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(products_in(self.precision))
            if self.precision == "bf16":  # a CUDA graph would outlive the weights in a cache
                cast = torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)
                stack.enter_context(cast)
            yield

    def _encode(self, cloud: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scene = self.network.backbone([cloud])
        return scene.points, scene.features, bounds_of([cloud])

    def _decode(self, points: Tensor, features: Tensor, bounds: Tensor) -> list[Tensor]:
        output = self.network.decode(ScenePoints(points, features), bounds)
        starts = output.selection.points[0, output.selection.index[0]]
        return [
            *Proposals.join(self.network.proposals(output))[:3],
            output.states[0].float(),
            starts,
        ]

    @property
    def _is_sparse(self) -> bool:
        return self.card.settings.backbone.is_sparse

    @property
    def _device(self) -> torch.device:
        return self.network.head.mean_sizes.device


def _is_scan(item: Any) -> bool:
    """As against one point of a scan that is given as nested lists."""
    return isinstance(item, str | Path | Scan) or np.ndim(item) == 2


def _on_host[Nested](tensors: Nested, device: torch.device) -> Nested:
    """Copy tensors, in lists and tuples, to the CPU with one wait for a GPU."""
    is_cuda = device.type == "cuda"
    copies = tree_map(lambda tensor: tensor.to("cpu", non_blocking=is_cuda), tensors)
    if is_cuda:
        torch.cuda.current_stream(device).synchronize()
    return copies
