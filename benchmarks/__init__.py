"""Speed targets, each a ratio of medians from one run. `nox -s bench` prints the table."""
