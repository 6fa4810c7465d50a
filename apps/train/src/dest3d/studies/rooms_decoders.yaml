title: DEST against a transformer, and without its parts, on generated rooms
settings:
  preset: groupfree_s
  inputs: {points: 8000, eval_points: 8000}
  backbone:
    multiplier: 0.375
    width: 64
    levels: {points: [768, 384, 128, 48], radii: [0.25, 0.5, 1.0, 1.6], neighbors: [16, 16, 12, 8]}
  head: {width: 64, queries: 64}
  decoder: {layers: 4, heads: 2}
  batch_size: 4
  epochs: 150
  validate_every: 15
  optimizer: {decoder_factor: 0.3, warmup: 0.02, drops: []}
  rooms: {train: 128, val: 96, points: 10000}
variants:
  transformer: {decoder: {hidden: 128, dropout: 0}}
  DEST: &dest {decoder: {kind: dest, layer: {state_hidden: 128, dropout: 0, drop_path: 0}}}
  with a fixed scene: {<<: *dest, decoder.update_scene: false}
  scene weight 1: {<<: *dest, scene_weight: 1}
  scene weight 1, without S and the delay: {<<: *dest, scene_weight: 1, decoder.layer.gates: [features]}
seeds: [0, 1, 2]
