title: GroupFree on generated camera views, whose backbone rooms_fusion starts from
settings:
  preset: groupfree_s_sunrgbd
  inputs: {points: 4000, eval_points: 4000}
  backbone:
    multiplier: 0.25
    width: 72
    levels: {points: [512, 256, 96, 32], radii: [0.3, 0.6, 1.0, 1.6], neighbors: [16, 16, 12, 8]}
  head: {width: 72, queries: 32}
  decoder: {layers: 2, heads: 2, hidden: 128, dropout: 0}
  postprocess: {stages: 3}
  batch_size: 4
  epochs: 64
  validate_every: 8
  optimizer: {rate: 0.006, decoder_factor: 0.3, warmup: 0.02, drops: []}
  rooms: {train: 512, val: 64, points: 6000, seed: 1}
