"""The families of heads: each selects queries, turns states into boxes, and has a loss."""
