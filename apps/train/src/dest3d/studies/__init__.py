"""Studies: grids of runs. Each YAML file here is a built-in one."""
