"""Another optimizer on mpi_es's rollouts: pyribs' CMA-MAE fills an archive of the crawler's gaits.

pip install ".[ribs]"
mpirun -n 2 python -m examples.gait_archive --iterations 100 --out gaits.png
"""

import argparse

import matplotlib.pyplot as plt
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler
from ribs.visualize import grid_archive_heatmap

import mpi_es


def create_scheduler(problem):
    grid = {"solution_dim": problem.dim, "dims": (20, 20), "ranges": [(0, 1), (0, 1)], "seed": 0}
    archive = GridArchive(**grid, learning_rate=0.05, threshold_min=-20)
    emitter_settings = {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic"}
    emitters = [
        EvolutionStrategyEmitter(
            archive,
            x0=problem.initial_parameters,
            sigma0=0.5,
            batch_size=16,
            seed=seed,
            **emitter_settings,
        )
        for seed in range(3)
    ]
    return Scheduler(archive, emitters, result_archive=GridArchive(**grid))


def save_heat_map(archive, path):
    figure, axes = plt.subplots(figsize=(5, 4), layout="constrained")
    grid_archive_heatmap(archive, axes, cbar_kwargs={"label": "Return"})
    axes.set(xlabel="Torso on the ground (fraction of steps)", ylabel="Hand on the ground")
    figure.savefig(path)
    print(f"{len(archive)} gaits, best return {archive.stats.obj_max:.1f}; wrote {path}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--out", default="gaits.png")
    options = parser.parse_args()
    with mpi_es.open_problem(env="examples.crawler:Crawler-v0") as problem:
        scheduler = create_scheduler(problem)  # seeded, so every rank asks for the same vectors
        for _ in range(options.iterations):
            results = problem.evaluate(scheduler.ask(), seed=0)
            scheduler.tell(results.returns, results.descriptors)
    if problem.rank == 0:
        save_heat_map(scheduler.result_archive, options.out)


if __name__ == "__main__":
    main()
