"""Small compiled tasks with known optima, each designed against one assumption of a search.

`--env benchmarks.synthetic:NAME-v0` selects one.
"""

from benchmarks.synthetic.environment import register_task
from benchmarks.synthetic.tasks import HELD_OUT_TASKS, TUNING_TASKS

TASKS = {task.name: task for task in (*TUNING_TASKS, *HELD_OUT_TASKS)}

for task in TASKS.values():
    register_task(task)
