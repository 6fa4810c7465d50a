"""`python -m dest3d`, which is what torchrun needs."""

from dest3d.cli import main

if __name__ == "__main__":
    main()
