title: DEST's modules, added in turn
settings: {preset: dest_groupfree_s}
variants:
  Mamba-2 block: {decoder.layer: {gated: [], ffn_conv: 0, state_attention: false, scan: mamba2, directions: forward}, decoder.orders: []}
  with serialization: {decoder.layer: {gated: [], ffn_conv: 0, state_attention: false, scan: mamba2, directions: forward}}
  with both directions: {decoder.layer: {gated: [], ffn_conv: 0, state_attention: false, scan: mamba2}}
  with the ISSM: {decoder.layer: {gated: [], ffn_conv: 0, state_attention: false}}
  with inter-state attention: {decoder.layer: {gated: [], ffn_conv: 0}}
  with the GFFN: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  Mamba-2 block: [mean AP50 41.6]
  with serialization: [mean AP50 43.5]
  with both directions: [mean AP50 44.8]
  with the ISSM: [mean AP50 50.6]
  with inter-state attention: [mean AP50 51.9]
  with the GFFN: [mean AP50 52.7]
