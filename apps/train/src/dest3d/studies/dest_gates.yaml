title: What sets dt, B and C
settings: {preset: dest_groupfree_s}
variants:
  features: {decoder.layer.gates: [features]}
  features and S: {decoder.layer.gates: [features, correlation]}
  features and delay: {decoder.layer.gates: [features, delay]}
  S and delay: {decoder.layer.gates: [correlation, delay]}
  all three: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  features: [mean AP50 46.1]
  features and S: [mean AP50 51.3]
  features and delay: [mean AP50 50.8]
  S and delay: [mean AP50 49.4]
  all three: [mean AP50 52.7]
