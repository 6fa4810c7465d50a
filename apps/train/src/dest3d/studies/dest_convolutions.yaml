title: Depthwise convolutions
settings: {preset: dest_groupfree_s}
variants:
  none: {decoder.layer: {scan_conv: 0, ffn_conv: 0}}
  IBS only: {decoder.layer.ffn_conv: 0}
  GFFN only: {decoder.layer.scan_conv: 0}
  both: {}
  size 4: {decoder.layer: {scan_conv: 4, ffn_conv: 4}}
  size 12: {decoder.layer: {scan_conv: 12, ffn_conv: 12}}
  size 16: {decoder.layer: {scan_conv: 16, ffn_conv: 16}}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  none: [mean AP50 51.8]
  IBS only: [mean AP50 52.4]
  GFFN only: [mean AP50 52.3]
  both: [mean AP50 52.7]
  size 4: [mean AP50 52.2]
  size 12: [mean AP50 52.6]
  size 16: [mean AP50 52.6]
