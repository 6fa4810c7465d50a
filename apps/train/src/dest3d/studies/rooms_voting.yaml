title: VoteNet and MLCVNet on generated rooms
settings:
  preset: votenet
  inputs: {points: 8000, eval_points: 8000}
  backbone:
    multiplier: 0.375
    width: 64
    levels: {points: [768, 384, 128, 48], radii: [0.25, 0.5, 1.0, 1.6], neighbors: [16, 16, 12, 8]}
  head: {width: 64, queries: 64}
  batch_size: 4
  optimizer.rate: 0.01  # MLCVNet's, for both: the schedule is short
  epochs: 75
  validate_every: 15
  rooms: {train: 128, val: 96, points: 10000}
variants:
  VoteNet: {}
  MLCVNet: {preset: mlcvnet}
seeds: [0]
