title: DEST against a transformer near its plateau, on sixteen generated rooms
settings:
  preset: groupfree_s
  inputs: {points: 5000, eval_points: 5000}
  backbone:
    multiplier: 0.375
    width: 64
    levels: {points: [512, 256, 96, 32], radii: [0.3, 0.6, 1.0, 1.6], neighbors: [16, 16, 12, 8]}
  head: {width: 64, queries: 64}
  decoder: {layers: 4, heads: 2}
  batch_size: 4
  epochs: 2400
  validate_every: 240
  # At the preset's weight decay, each doubling of the steps still gains 8 points.
  optimizer: {decoder_factor: 0.3, weight_decay: 0.2, warmup: 0.02, drops: []}
  rooms: {train: 16, val: 96, points: 10000}
variants:
  transformer: {decoder: {hidden: 128, dropout: 0}}
  DEST: &dest {decoder: {kind: dest, layer: {state_hidden: 128, dropout: 0, drop_path: 0}}}
  with a fixed scene: {<<: *dest, decoder.update_scene: false}
  without S and the delay: {<<: *dest, decoder.layer.gates: [features]}
seeds: [0, 1, 2]
