"""Selects the episodes of a round: those that are not cached, and more for the idle ranks.

The real job and the scaling model both use `plan_round`, so they cannot disagree.
"""

import hashlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.problems.batch import Batch

MIN_RANK_COUNT = 16  # a smaller job has too few idle ranks to save a round
# Prefetched episodes can be much longer than a search's, so they leave most ranks to the search.
MAX_FRACTION_BESIDE_SEARCH = 1 / 4


class Selection(NamedTuple):
    """Some episodes of one policy. Each seed is run in every task of `batch`."""

    key: Hashable  # equal for an equal policy, stream and tasks
    batch: Batch
    seeds: list[int]

    @property
    def episode_count(self) -> int:
        return len(self.seeds) * len(self.batch.tasks)

    def exclude_seeds(self, excluded: Collection[int]) -> "Selection":
        return Selection(self.key, self.batch, [x for x in self.seeds if x not in excluded])

    def create_batch(self) -> Batch:
        return self.batch._replace(seeds=np.tile(self.seeds, (1, len(self.batch.tasks), 1)))


def select_all(batch: Batch) -> Selection:
    """Take a batch of one policy's whole episodes, whose tasks have the same seeds."""
    digest = hashlib.sha256(batch.build_parameters(0, 1)[0].tobytes())
    digest.update(batch.mean.tobytes() + batch.scale.tobytes())
    return Selection(
        (digest.digest(), batch.stream, *batch.tasks), batch, batch.seeds[0, 0].tolist()
    )


def plan_round(
    requested: Sequence[Selection],
    forecast: Sequence[Selection],
    cached_seeds: Mapping[Hashable, Collection[int]],
    search_episode_count: int,
    rank_count: int,
) -> tuple[list[Selection], list[Selection]]:
    """Return the episodes that must run, and the first ones of `forecast` that fit beside them."""
    remainders = (x.exclude_seeds(cached_seeds.get(x.key, ())) for x in requested)
    required = [x for x in remainders if x.seeds]
    # An episode on exact physics would prolong a round that has only approximate ones.
    if rank_count < MIN_RANK_COUNT or all(x.batch.tasks[0].fidelity_key for x in required):
        return required, []
    idle_count = -(search_episode_count + sum(x.episode_count for x in required)) % rank_count
    if search_episode_count:
        idle_count = min(idle_count, int(MAX_FRACTION_BESIDE_SEARCH * rank_count))
    prefetched: dict[Hashable, Selection] = {}
    for key, batch, seeds in forecast:
        selected = prefetched.setdefault(key, Selection(key, batch, [])).seeds
        excluded = {*cached_seeds.get(key, ()), *selected}
        excluded.update(*(x.seeds for x in required if x.key == key))
        added = [x for x in seeds if x not in excluded][: idle_count // len(batch.tasks)]
        selected += added
        if not (idle_count := idle_count - len(added) * len(batch.tasks)):
            break
    return required, [x for x in prefetched.values() if x.seeds]
