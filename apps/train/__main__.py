"""`uv run apps/train ARGS` is `dest3d train ARGS`."""

import sys

from dest3d.cli import main

if __name__ == "__main__":
    # With a spec, Lightning would start its other processes as `python -m __main__`.
    __spec__ = None
    main(["train", *sys.argv[1:]])
