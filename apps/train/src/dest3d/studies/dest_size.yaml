title: Model size
settings: {preset: dest_groupfree_s}
variants:
  2 layers: {decoder.layers: 2}
  4 layers: {decoder.layers: 4}
  6 layers: {decoder.layers: 6}
  8 layers: {decoder.layers: 8}
  12 layers: {decoder.layers: 12}
  512 queries: {head.queries: 512}
  1024 queries: {head.queries: 1024}
  double encoder width: {backbone.multiplier: 2}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  2 layers: [mean AP50 45.9]
  4 layers: [mean AP50 49.3]
  6 layers: [mean AP50 52.7]
  8 layers: [mean AP50 54.1]
  12 layers: [mean AP50 54.8]
  512 queries: [mean AP50 53.6]
  1024 queries: [mean AP50 53.3]
  double encoder width: [mean AP50 54.2]
