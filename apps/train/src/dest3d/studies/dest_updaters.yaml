title: Other ways to update the scene
settings: {preset: dest_groupfree_s}
variants:
  GroupFree: {preset: groupfree_s}
  GroupFree with self-attention: {preset: groupfree_s, decoder.scene_updater: attention}
  GroupFree with Mamba: {preset: groupfree_s, decoder.scene_updater: mamba}
  DEST: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  GroupFree: [mean AP50 48.5]
  GroupFree with self-attention: [mean AP50 49.1 (49.2 with FlashAttention)]
  GroupFree with Mamba: [mean AP50 50.1]
  DEST: [mean AP50 52.7]
