title: The gate in the feed-forward networks
settings: {preset: dest_groupfree_s}
variants:
  none: {decoder.layer.gated: []}
  states only: {decoder.layer.gated: [states]}
  scene only: {decoder.layer.gated: [scene]}
  both: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  none: [mean AP50 51.9]
  states only: [mean AP50 52.5]
  scene only: [mean AP50 52.3]
  both: [mean AP50 52.7]
