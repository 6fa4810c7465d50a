title: Hilbert orders
settings: {preset: dest_groupfree_s}
variants:
  one: {decoder.orders: [xyz]}
  two: {decoder.orders: [xyz, xzy]}
  three: {decoder.orders: [xyz, yzx, zxy]}
  six: {}
seeds: [0, 1, 2, 3, 4]
trials: 5
published:
  one: [mean AP50 51.1]
  two: [mean AP50 51.7]
  three: [mean AP50 52.1]
  six: [mean AP50 52.7]
