"""A key that a callback adds to a record becomes a column of the run file."""

import numpy as np
import pytest

import mpi_es
from tests.training.support import SPHERE


class AddColumns(mpi_es.Callback):
    def on_generation(self, record):
        if record["generation"] % 2 == 0:
            record["even"] = record["generation"]

    def on_evaluation(self, record):
        record["doubled"] = 2 * record["mean_return"]


def test_added_keys_are_stored_across_launches(train):
    run = train(SPHERE, generations=3, callbacks=AddColumns())
    np.testing.assert_array_equal(run.history["even"], [np.nan, 2, np.nan])
    np.testing.assert_array_equal(run.evaluation["doubled"], 2 * run.evaluation["mean_return"])
    run = mpi_es.resume(run.folder, generations=5, callbacks=[])
    assert np.isnan(run.evaluation["doubled"][3:]).all()
    assert len(run.evaluation["doubled"]) == run.evaluation.row_count
    run = mpi_es.resume(run.folder, generations=6, callbacks=AddColumns())
    np.testing.assert_array_equal(run.history["even"], [np.nan, 2, np.nan, np.nan, np.nan, 6])


@pytest.mark.parametrize(
    ("name", "value"), [("a/b", 1), ("task", 1), (3, 1), ("text", "1"), ("vector", [1, [2]])]
)
def test_a_key_that_cannot_be_stored_is_an_error(train, name, value):
    class AddKey(mpi_es.Callback):
        def on_generation(self, record):
            record[name] = value

    with pytest.raises(mpi_es.UserError, match=repr(name)):
        train(SPHERE, generations=2, callbacks=[AddKey()], out="run")
    assert mpi_es.load_run("run").history.row_count == 1
