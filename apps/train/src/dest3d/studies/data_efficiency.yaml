title: Training on a share of the data
settings: {}
variants:
  VoteNet: {preset: votenet}
  MLCVNet: {preset: mlcvnet}
  GroupFree: {preset: groupfree_s}
  3DETR: {preset: 3detr}
  3DETR-m: {preset: 3detr_m}
  3DETR-m, 10 layers: {preset: 3detr_m_10l}
  add: {preset: 3detr_m_add}
  add, pretrained: {preset: 3detr_m_add, init_backbone: PRETRAINED}
  concat: {preset: 3detr_m_concat}
  concat, pretrained: {preset: 3detr_m_concat, init_backbone: PRETRAINED}
  replace: {preset: 3detr_m_replace}
  replace, pretrained: {preset: 3detr_m_replace, init_backbone: PRETRAINED}
grid:
  data_fraction: [0.1, 0.25, 0.5, 0.75, 1.0]
published:
  3DETR-m: [
    23.0 / 5.58 (last 22.99 / 6.24),
    43.3 / 21.56 (last 42.76 / 21.45),
    56.37 / 35.22 (last 56.05 / 35.18),
    60.41 / 41.2 (last 59.76 / 40.49),
    63.93 / 45.43 (last 62.55 / 45.52),
  ]
  3DETR-m, 10 layers: [
    23.31 / 6.99 (last 22.21 / 5.66),
    43.86 / 22.84 (last 43.51 / 22.66),
    57.34 / 34.5 (last 55.84 / 36.07),
    61.29 / 41.15 (last 60.48 / 41.84),
    65.34 / 44.72 (last 64.16 / 46.22),
  ]
  add, pretrained: [
    36.05 / 15.87 (last 35.03 / 14.6),
    46.36 / 25.36 (last 45.49 / 25.46),
    57.32 / 37.0 (last 56.08 / 35.44),
    62.1 / 39.89 (last 59.94 / 42.64),
    65.68 / 45.69 (last 64.73 / 45.6),
  ]
  concat, pretrained: [
    35.24 / 13.96 (last 34.41 / 14.43),
    46.84 / 22.76 (last 45.82 / 24.10),
    58.66 / 35.87 (last 57.27 / 37.52),
    62.69 / 42.78 (last 61.06 / 41.35),
    66.24 / 47.25 (last 65.23 / 47.0),
  ]
  replace, pretrained: [
    30.4 / 10.41 (last 28.98 / 10.13),
    44.83 / 20.35 (last 43.18 / 22.65),
    58.0 / 33.7 (last 57.17 / 37.59),
    62.68 / 42.24 (last 61.20 / 43.56),
    66.46 / 45.17 (last 65.5 / 49.46),
  ]
