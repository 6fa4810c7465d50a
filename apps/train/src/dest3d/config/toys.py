"""Short and small forms of any settings."""

from dataclasses import replace

from dest3d.config.settings import Settings

TRIAL_TIME = "90s"


def trial_of[AnySettings: Settings](settings: AnySettings) -> AnySettings:
    """The same network for a minute and a half, one room at a time, which any laptop can hold."""
    if settings.epochs is None or settings.max_time or settings.rooms.simulated:
        return settings  # these are short already, or need no other data
    rooms = replace(settings.rooms, train=64, val=2)
    return replace(settings, epochs=None, max_time=TRIAL_TIME, batch_size=1, rooms=rooms)


def toy_of[AnySettings: Settings](full: AnySettings) -> AnySettings:
    """The same kinds of parts, so small that a run takes a second: for trying a set-up out."""
    eval_points = None if full.inputs.eval_points is None else 1000
    return replace(
        full,
        inputs=replace(full.inputs, points=1000, eval_points=eval_points),
        backbone=full.backbone.toy(),
        head=full.head.toy(),
        decoder=full.decoder.toy(),
        epochs=1,
        steps=None,
        max_time=None,
        batch_size=2,
        rooms=replace(full.rooms, train=4, val=3, points=2000),
    )
