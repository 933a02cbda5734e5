"""Your own callback: stop when the evaluations have ceased to improve.

python -m examples.early_stopping
"""

import math

import mpi_es


class EarlyStopping(mpi_es.Callback):
    def __init__(self, max_stagnant_evaluations):
        self.max_stagnant_evaluations = max_stagnant_evaluations
        self.state = {"best_return": -math.inf, "stagnant_evaluations": 0}  # survives a resume

    def on_evaluation(self, record):
        self.state["stagnant_evaluations"] += 1
        if record["mean_return"] > self.state["best_return"]:
            self.state = {"best_return": record["mean_return"], "stagnant_evaluations": 0}
        return self.state["stagnant_evaluations"] >= self.max_stagnant_evaluations


if __name__ == "__main__":
    mpi_es.train(env="Acrobot-v1", generations=1000, callbacks=[EarlyStopping(10)])
