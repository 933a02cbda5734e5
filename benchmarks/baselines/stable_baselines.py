"""The PPO of Stable-Baselines3, and the ARS of sb3-contrib."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import DtypeObservation, FlattenObservation
from sb3_contrib import ARS
from sb3_contrib.common.vec_env import AsyncEval
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from benchmarks.baselines.ars_settings import ARS_SETTINGS
from benchmarks.baselines.policy import DensePolicy, Layers, Progress
from benchmarks.harness.tasks import make_environment, run_episode

PPO_ENVIRONMENT_COUNT = 4
PPO_STEPS_PER_UPDATE = 2048  # This is the default for one environment.


def run_ppo(task: str, seed: int, core_count: int) -> Iterator[Progress]:
    """Run PPO with its default settings, on normalized observations and rewards."""

    def make_flat_env() -> gymnasium.Env:
        return Monitor(DtypeObservation(FlattenObservation(make_environment(task)), np.float32))

    def get_layers() -> Layers:
        modules = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
        layers = [module for module in modules if isinstance(module, torch.nn.Linear)]
        return [(x.weight.detach().numpy(), x.bias.detach().numpy()) for x in layers]

    torch.set_num_threads(core_count)
    envs = VecNormalize(DummyVecEnv([make_flat_env] * PPO_ENVIRONMENT_COUNT))
    model = PPO("MlpPolicy", envs, n_steps=PPO_STEPS_PER_UPDATE // envs.num_envs, seed=seed)
    yield from run_updates(model, task, get_layers)


def run_ars(task: str, seed: int, core_count: int) -> Iterator[Progress]:
    """Run ARS as RL Zoo sets it up, with one asynchronous worker per core."""
    ars, workers = ARS_SETTINGS[task], None

    def make_vector_env() -> VecEnv:
        env = DummyVecEnv([lambda: make_environment(task)])
        return VecNormalize(env, norm_reward=False) if ars.normalize else env

    def get_layers() -> Layers:
        return [(model.weights.numpy().reshape(*model.action_space.shape, -1), 0.0)]

    model = ARS(
        "LinearPolicy",
        make_vector_env(),
        n_delta=ars.pair_count,
        n_top=ars.elite_count,
        learning_rate=ars.learning_rate,
        delta_std=ars.sigma,
        alive_bonus_offset=-ars.survival_bonus,
        seed=seed,
    )
    if core_count > 1:
        # Forked workers do not have to import PyTorch, which takes seconds.
        workers = AsyncEval([make_vector_env] * core_count, model.policy, start_method="fork")
        workers.seed(seed)
    with closing(workers) if workers else nullcontext():
        yield from run_updates(model, task, get_layers, async_eval=workers)


def run_updates(
    model: PPO | ARS, task: str, get_layers: Callable[[], Layers], **learn_arguments: Any
) -> Iterator[Progress]:
    env, rng = make_environment(task), np.random.default_rng(model.seed)

    def evaluate(policy: DensePolicy, episode_count: int) -> list[float]:
        # This NumPy loop is several times faster than the model's PyTorch policy.
        compute_action = functools.partial(policy.compute_action, env)
        seeds = rng.integers(2**31, size=episode_count).tolist()
        return [run_episode(env, compute_action, seed)[0] for seed in seeds]

    model.set_logger(Logger(None, []))
    while True:
        # A request for one step runs one whole update.
        model.learn(1, reset_num_timesteps=False, log_interval=None, **learn_arguments)
        policy = DensePolicy(get_layers())
        if normalizer := model.get_vec_normalize_env():
            std = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon)
            policy = DensePolicy(policy.layers, normalizer.obs_rms.mean, std, normalizer.clip_obs)
        returns = [episode["r"] for episode in model.ep_info_buffer]
        yield Progress(policy, max(returns, default=-math.inf), evaluate)
