title: DEST and its baselines on SUN RGB-D, five trainings by five evaluations
variants:
  groupfree_s: {preset: groupfree_s_sunrgbd}
  dest_groupfree_s: {preset: dest_groupfree_s_sunrgbd}
  vdetr: {preset: vdetr_sunrgbd}
  dest_vdetr: {preset: dest_vdetr_sunrgbd}
seeds: [0, 1, 2, 3, 4]
trials: 5
published_on: SUN RGB-D
published:
  groupfree_s: [best 63.0 / 45.2]
  dest_groupfree_s: [best 65.3 / 48.4]
  vdetr: [best 67.5 / 50.4]
  dest_vdetr: [best 68.4 / 51.8]
