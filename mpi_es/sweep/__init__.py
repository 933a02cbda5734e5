"""A grid of runs in one job: the grid, its plan, its log and the runner."""
