"""The on-disk names of state arrays, where they differ from the names in memory."""

from mpi_es.arrays import State

_DISK_GROUPS = {
    "evaluator": "judge",
    "fidelity": "guard",
    "stagnation": "stall",
    "averaging": "smoothed",
}
_DISK_NAMES = {
    "restarts": "counters/restarts",
    "evaluator/score_lower_bound": "judge/assured",
    "evaluator/evaluation_count": "judge/evaluations",
    "fidelity/level": "guard/substeps",
    "fidelity/consecutive_mismatches": "guard/partings",
    "stagnation/smoothed_fitness": "stall/level",
    "stagnation/best_smoothed_fitness": "stall/record",
    "stagnation/stagnant_generations": "stall/generations",
    "schedule/search_cost": "schedule/searched",
    "schedule/search_cost_since_evaluation": "schedule/searched_since",
    "schedule/total_probe_cost": "schedule/spent",
    "schedule/evaluation_cost": "schedule/price",
    "schedule/probe_cost": "schedule/probe_price",
    "schedule/is_near_target": "schedule/near",
}


def rename_for_disk(state: State) -> State:
    return _rename(state, _DISK_NAMES, _DISK_GROUPS)


def rename_from_disk(state: State) -> State:
    names, groups = ({b: a for a, b in table.items()} for table in (_DISK_NAMES, _DISK_GROUPS))
    return _rename(state, names, groups)


def _rename(state: State, names: dict[str, str], groups: dict[str, str]) -> State:
    def rename(name: str) -> str:
        group, slash, rest = name.partition("/")
        return names.get(name) or (f"{groups.get(group, group)}/{rest}" if slash else name)

    return {rename(name): array for name, array in state.items()}
