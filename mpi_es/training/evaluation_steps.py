"""Counts the environment steps of evaluation episodes, from the executor's records."""

from typing import TypeVar

from mpi_es.evaluation.series import Procedure
from mpi_es.scores import EvaluatedPolicy

T = TypeVar("T")


class EvaluationStepCounter:
    def __init__(self) -> None:
        self.step_count = 0

    def count_steps(
        self, procedure: Procedure[T], excluded_policy: EvaluatedPolicy | None = None
    ) -> Procedure[T]:
        """Delegate to `procedure`, and count each round that does not run `excluded_policy`.

        Excluding an earlier launch's policy keeps resumed and uninterrupted runs bitwise equal.
        """
        excluded_mean = excluded_policy.arrays["mean"] if excluded_policy else None
        try:
            batches = next(procedure)
            while True:
                all_records = yield batches
                if not any(batch.mean is excluded_mean for batch in batches):
                    self.step_count += sum(int(records["steps"].sum()) for records in all_records)
                batches = procedure.send(all_records)
        except StopIteration as end:
            return end.value

    def pop_step_count(self) -> int:
        step_count, self.step_count = self.step_count, 0
        return step_count
