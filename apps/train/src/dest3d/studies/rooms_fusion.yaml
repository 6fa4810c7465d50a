title: 3DETR-m and its fusion modes on a tenth of the generated rooms
settings:
  preset: 3detr_m_10l
  inputs: {points: 5000, eval_points: 5000}
  backbone:
    width: 64
    heads: 2
    dropout: 0
    reaches: [0.32, 0.9, 1.8]
    levels: {points: [512, 256, 96, 32], radii: [0.3, 0.6, 1.0, 1.6], neighbors: [16, 16, 12, 8]}
  head: {width: 64, queries: 128, dropout: 0}
  decoder: {layers: 3, heads: 2}
  batch_size: 4
  validate_every: 135
  data_fraction: 0.1
  optimizer: {rate: 0.0015, warmup: 0.02}
  augment: {crop: null}
  rooms: {train: 200, val: 96, points: 10000}
variants:
  3DETR-m: &transformer {decoder: {hidden: 64, dropout: 0}}
  add: {<<: *transformer, backbone.fusion: add, init_backbone: PRETRAINED}
  concat: {<<: *transformer, backbone.fusion: concat, init_backbone: PRETRAINED}
  replace: {<<: *transformer, backbone.fusion: replace, init_backbone: PRETRAINED}
  DEST on add:
    backbone.fusion: add
    init_backbone: PRETRAINED
    decoder: {kind: dest, layer: {state_hidden: 64, dropout: 0, drop_path: 0}}
seeds: [0, 1, 2]
