format: 1
up: null
units: null
box_z: null
label_version: null
clockwise: null
inputs: {points: 1000, eval_points: null, color: true, color_norm: scannet, xyz: false,
  shape: false, frame: room, tile: null, align: null}
backbone:
  kind: sparse_resnet
  voxel: 0.08
  widths: [8, 16]
  blocks: [1, 1]
  width: 16
  points: 64
  shortcut: false
head: {width: 16, queries: 12, heading_bins: 12, kind: vdetr, anchors: unit, queries_from: table,
  repeats: 5, dropout: 0.3, ffn_dropout: 0.1, class_weight: 3.0, center_weight: 1.0,
  size_weight: 0.5, giou_weight: 2.0, heading_class_weight: 0.1, heading_residual_weight: 0.5,
  point_weight: 0.05}
decoder:
  kind: dest
  layers: 2
  heads: 2
  orders: [zyx, zxy, xzy, xyz, yxz, yzx]
  cell: 0.02
  update_scene: true
  layer:
    state_hidden: 16
    dropout: 0.1
    drop_path: 0.1
    state_attention: true
    scan: issm
    gates: [features, correlation, delay]
    directions: chained
    scan_conv: 7
    ffn_conv: 7
    gated: [scene, states]
postprocess: {stages: 1, min_points: 0, overlap: 0.25, min_objectness: 0.0}
rotated: null
facing: true
scene_weight: 1.0
epochs: 2
max_time: null
batch_size: 2
seed: 0
data_fraction: 1.0
validate_every: 1
precision: float32
checkpointing: false
accumulate: 1
sync_batchnorm: true
optimizer:
  rate: 0.0007
  decoder_factor: 1.0
  weight_decay: 0.1
  clip: 0.1
  warmup: 0.016666666666666666
  drops: []
augment:
  enabled: true
  crop: [0.5, 0.8]
  crop_points: 30000
  flips: [x, y]
  turn: 5.0
  turn_rotated: null
  shift: 0.4
  scale: [0.6, 1.4]
rooms: {train: 4, val: 3, points: 2000, rotated: false, view: room, seed: 0}
preset: dest_vdetr
data: prepared
classes: []
init: null
init_backbone: null
record:
  versions: {python: 3.11.7, dest3d: 0.1.0, detdata: 0.1.0, detheads: 0.1.0, issm: 0.1.0,
    pcbackbones: 0.1.0, pcserialize: 0.1.0, torch: 2.16.0, lightning: 2.6.6, numba: 0.68.1,
    numpy: 2.4.6}
  kernels: Numba kernels on 1 CPU
  data: 548af461b403c6fa
  label_version: v2
  departures: ['inputs.points is 1000, not 100000', 'backbone.voxel is 0.08, not 0.01',
    'backbone.widths is (8, 16), not (64, 128, 256, 512)', 'backbone.blocks is (1,
      1), not (3, 4, 6, 3)', 'backbone.width is 16, not 256', 'backbone.points is
      64, not 4096', 'head.width is 16, not 256', 'head.queries is 12, not 1024',
    'decoder.layers is 2, not 8', 'decoder.heads is 2, not 4', 'decoder.layer.state_hidden
      is 16, not 256', 'epochs is 2, not 540', 'batch_size is 2, not 8', 'validate_every
      is 1, not 10', 'the batch size is 1, to suit the data and the processes']
