title: DEST and its baselines, five trainings by five evaluations
settings: {}
variants:
  groupfree_s: {preset: groupfree_s}
  dest_groupfree_s: {preset: dest_groupfree_s}
  groupfree_l: {preset: groupfree_l}
  dest_groupfree_l: {preset: dest_groupfree_l}
  vdetr: {preset: vdetr}
  dest_vdetr: {preset: dest_vdetr}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  groupfree_s: [best 67.3 / 48.9 (mean 66.3 / 48.5)]
  dest_groupfree_s: [best 68.8 / 53.2 (mean 67.9 / 52.7)]
  groupfree_l: [best 69.1 / 52.8 (mean 68.6 / 51.8)]
  dest_groupfree_l: [best 71.3 / 58.1 (mean 70.5 / 56.8)]
  vdetr: [best 77.4 / 65.0 (mean 76.8 / 64.5)]
  dest_vdetr: [best 78.5 / 66.6 (mean 77.8 / 66.2)]
