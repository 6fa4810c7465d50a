title: Scan directions
settings: {preset: dest_groupfree_s}
variants:
  one direction: {decoder.layer.directions: forward}
  channels reversed: {decoder.layer.directions: channel_flip}
  both: {}
  both, in the paper's form: {decoder.layer.directions: independent}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  one direction: [mean AP50 50.9]
  channels reversed: [mean AP50 52.4]
  both: [mean AP50 52.7]
