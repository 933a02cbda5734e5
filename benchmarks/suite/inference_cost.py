"""The CPU time of a training step with a large network, beside that of batched inference."""

import itertools
import time
import timeit
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import format_step_costs
from benchmarks.harness.tasks import make_environment

COMMON_FIELDS = {"perturbation_rank": [0, 1], "seed": [0]}
CASES = [
    *create_grid(task=["Pendulum-v1"], width=[128, 256, 320, 1024], **COMMON_FIELDS),
    *create_grid(task=["Humanoid-v5"], width=[256, 384], **COMMON_FIELDS),
]
# The policy changes slowly, so that both kinds of perturbation run similar episodes.
FLAGS = "--preset none --algo nes --optimizer clipup --max-speed 1e-3 --generations 10"
BLOCK_SIZE, REPEAT_COUNT = 64, 100


def measure_case(case: Fields, directory: Path) -> Fields:
    task, width = case["task"], case["width"]
    flags = f"--env {task} --hidden {width} {width} --perturbation-rank {case['perturbation_rank']}"
    flags += " --population 128" * (task == "Humanoid-v5")
    costs = training.measure_costs(f"{flags} {FLAGS} --seed {case['seed']}", directory)
    env = make_environment(task)
    layer_sizes = [*env.observation_space.shape, width, width, *env.action_space.shape]
    return costs | {"reference_us": 1e6 * time_inference(layer_sizes)}


def time_inference(layer_sizes: list[int]) -> float:
    """Return the CPU seconds per input of an unperturbed float32 network, on one thread."""
    rng = np.random.default_rng(0)
    *hidden_layers, (output_weights, output_biases) = [
        (rng.standard_normal(shape, np.float32) / shape[0] ** 0.5, np.zeros(shape[1], np.float32))
        for shape in itertools.pairwise(layer_sizes)
    ]
    inputs = rng.standard_normal((BLOCK_SIZE, layer_sizes[0]), np.float32)

    def run_network() -> np.ndarray:
        values = inputs
        for weights, biases in hidden_layers:
            values = np.tanh(values @ weights + biases)
        return values @ output_weights + output_biases

    with threadpool_limits(1):
        seconds = timeit.timeit(run_network, timer=time.process_time, number=REPEAT_COUNT)
    return seconds / (REPEAT_COUNT * BLOCK_SIZE)


def format_table(rows: list[Fields]) -> str:
    return format_step_costs(rows, ["task", "width", "perturbation_rank"], "inference")
