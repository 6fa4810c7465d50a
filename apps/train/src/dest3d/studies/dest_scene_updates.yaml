title: Updating the scene features
settings: {preset: dest_groupfree_s}
variants:
  GroupFree: {preset: groupfree_s}
  GroupFree with a scene GFFN: {preset: groupfree_s, decoder.scene_updater: gffn}
  DEST with a fixed scene: {decoder.update_scene: false}
  DEST: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  GroupFree: [mean AP50 48.5]
  GroupFree with a scene GFFN: [mean AP50 49.0]
  DEST with a fixed scene: [mean AP50 49.3]
  DEST: [mean AP50 52.7]
