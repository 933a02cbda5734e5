"""An ask/tell loop and a bitwise comparison, for the strategies' tests."""

import numpy as np


def run_search(search, function, generation_count):
    """`function` maps a matrix of members to their fitnesses. Stops early on convergence."""
    for _ in range(generation_count):
        if search.converged:
            break
        search.tell(function(np.asarray(search.ask())))
    return search


def get_state_bytes(search):
    return {key: value.tobytes() for key, value in search.state.items()}
