"""The fusion paper's t-SNE plot: how far apart a model's two kinds of features lie."""

import html
from typing import NamedTuple

import numpy as np
import torch
from plotly import graph_objects, subplots

from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from detdata import Scene, evaluation_sample, to_cloud
from detdata.records import Floats
from pcbackbones.detr import DETREncoder, min_max

_SVD_WIDTH, _PERPLEXITY = 50, 30
_COLORS = {"PointNet++": "#0072b2", "encoder": "#e69f00"}


class Panel(NamedTuple):
    title: str
    features: dict[str, Floats]
    """(points, width) for each kind."""


@torch.no_grad()
def fusion_features(detector: Detector, scene: Scene, seed: int = 0) -> list[Panel]:
    """The features of a scene in the model's frame, before and after their normalisation.

    That is the min-max scaling of the encoder's channels. The PointNet++'s are never scaled.
    """
    backbone, inputs = detector.network.eval().backbone, detector.card.settings.inputs
    if not isinstance(backbone, DETREncoder) or backbone.pointnet is None:
        raise UsageError(
            f"This model ({detector.card.origin}) has only one kind of features. Give one that "
            "was trained as 3detr_m_add, 3detr_m_concat or 3detr_m_replace"
        )
    cloud = torch.from_numpy(to_cloud(evaluation_sample(scene, inputs, seed), inputs))
    _, encoded, local = backbone.branches([cloud.to(next(backbone.parameters()).device)])
    assert local is not None
    after = "after normalisation" if backbone.fuse else "if normalised, which replace does not do"
    return [
        Panel(title, {"PointNet++": local[0].cpu().numpy(), "encoder": own[0].cpu().numpy()})
        for title, own in (("before normalisation", encoded), (after, min_max(encoded)))
    ]


def embed(features: dict[str, Floats], seed: int = 0) -> dict[str, Floats]:
    """Reduce all kinds together to (points, 3): by truncated SVD to 50, and then by t-SNE."""
    try:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.manifold import TSNE
    except ImportError as error:
        raise UsageError("t-SNE needs scikit-learn. Install dest3d[features]") from error

    rows = np.concatenate(list(features.values()))
    if rows.shape[1] > _SVD_WIDTH:
        rows = TruncatedSVD(_SVD_WIDTH, random_state=seed).fit_transform(rows)
    perplexity = min(_PERPLEXITY, len(rows) - 1)
    places = TSNE(3, perplexity=perplexity, random_state=seed).fit_transform(rows)
    starts = np.cumsum([len(own) for own in features.values()])[:-1]
    return dict(zip(features, np.split(places, starts), strict=True))


def range_of(features: Floats) -> str:
    return f"{features.min():.3g} to {features.max():.3g}"


def plot(title: str, panels: list[Panel], seed: int = 0) -> str:
    """An HTML page, which needs no network, with a 3D scatter plot for each panel."""
    figure = subplots.make_subplots(
        cols=len(panels),
        specs=[[{"type": "scene"} for _ in panels]],
        subplot_titles=[panel.title for panel in panels],
    )
    for column, panel in enumerate(panels, 1):
        for kind, (x, y, z) in ((k, p.T) for k, p in embed(panel.features, seed).items()):
            points = graph_objects.Scatter3d(
                x=x,
                y=y,
                z=z,
                mode="markers",
                marker={"size": 2, "color": _COLORS[kind]},
                name=f"{kind}: {range_of(panel.features[kind])}",
                legendgroup=panel.title,
                legendgrouptitle_text=panel.title,
                hoverinfo="name",
            )
            figure.add_trace(points, row=1, col=column)
    figure.update_layout(title=html.escape(title), legend_itemsizing="constant")
    return figure.to_html(config={"displaylogo": False})
