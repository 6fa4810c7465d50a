"""VoteNet's voting, clustering and heads. With the three kinds of context it is MLCVNet."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from detheads.blocks import MLP, take_rows
from detheads.context import NonLocalBlock, SceneGate
from detheads.heads.base import Head
from detheads.heads.stage import Stage, scored
from detheads.heads.votenet_loss import Voted, votenet_loss
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import VoteSettings


class VoteHead(Head):
    """Each scene point, or seed, votes for its object's centre. Each cluster of votes is a box.

    It needs no decoder. Given one, the clusters are its queries.

    Args:
        inputs: the width of the backbone's features.
        layers: the depth of the decoder, or 0.
        sample: turns (batch, M, 3) points and a count into (batch, count) indices.
        make_pooling: takes the votes' width, three hidden widths, a radius and a count, as
            `pcbackbones.BallPooling` does. Its module turns (batch, K, 3) centres, (batch, M, 3)
            votes and their features into (batch, K, width).
    """

    def __init__(
        self,
        inputs: int,
        layers: int,
        sample: Callable[[Tensor, int], Tensor],
        make_pooling: Callable[[int, Sequence[int], float, int], nn.Module],
        task: Task,
        settings: VoteSettings = VoteSettings(),
    ) -> None:
        super().__init__(settings, task)
        self.settings, self.sample, width = settings, sample, settings.width
        self.patch_context = NonLocalBlock(inputs) if settings.patch_context else nn.Identity()
        self.voting = MLP(inputs, inputs, 3 + inputs)
        self.pooling = make_pooling(inputs, [width] * 3, settings.radius, settings.neighbors)
        blocks = 2 if settings.object_context else 0
        self.object_context = nn.Sequential(*(NonLocalBlock(width) for _ in range(blocks)))
        self.scene_context = SceneGate(inputs, width) if settings.scene_context else None
        self.first = self._new_stage()
        self.state_projection = nn.Linear(width, width) if layers else nn.Identity()
        self.projection = nn.Linear(inputs, width) if layers else nn.Identity()
        self.mlps = nn.ModuleList(self._new_stage() for _ in range(layers))

    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Voted:
        cast = self.voting(self.patch_context(features)).float()
        votes, vote_features = points + cast[..., :3], F.normalize(features + cast[..., 3:], dim=-1)
        on_votes = self.training or self.settings.eval_sampling == "votes"
        index = self.sample(votes if on_votes else points, self.queries)
        centers = take_rows(votes, index)
        clusters = self.pooling(centers, votes, vote_features)
        states = self.object_context(clusters)
        if self.scene_context is not None:
            states = self.scene_context(states, features, clusters)
        first = self.first(states, centers, self.mean_sizes)
        return Voted(
            points=points,
            bounds=bounds,
            scene=self.projection(features),
            index=index,
            states=self.state_projection(states),
            boxes=first.boxes.detach(),
            first=first,
            first_anchors=centers,
            votes=votes,
        )

    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        return self.mlps[layer](states, selection.first_anchors, self.mean_sizes)

    def stages(self, selection: Selection, layers: Sequence[Prediction]) -> list[Prediction]:
        assert selection.first is not None
        return [selection.first, *layers]

    def decoder_inputs(self) -> list[nn.Module]:
        return [self.state_projection, self.projection]

    def proposals(self, stage: Prediction) -> Proposals:
        return scored(stage)

    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        assert isinstance(selection, Voted)
        stages = Prediction.stack(self.stages(selection, layers))
        return votenet_loss(selection, stages, targets, self.mean_sizes, self.settings)

    def _new_stage(self) -> nn.Module:
        stage = Stage(self.width, self.width, self.classes, self.bins, by_class=True)
        stage.objectness = _TwoWayLogit(self.width)
        return stage


class _TwoWayLogit(nn.Linear):
    """Scores background and object. The sigmoid of their difference is the softmax of the two."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 2)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).float().diff()
