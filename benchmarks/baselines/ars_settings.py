"""The published settings of ARS (Mania et al. 2018), as in RL Zoo's hyperparams/ars.yml."""

from typing import NamedTuple


class ArsSettings(NamedTuple):
    learning_rate: float
    sigma: float
    pair_count: int
    elite_count: int
    survival_bonus: float = 0.0  # This reward per step is subtracted from the fitness.
    normalize: bool = True


ARS_SETTINGS = {
    "Swimmer-v5": ArsSettings(0.02, 0.01, 1, 1, normalize=False),
    "Hopper-v5": ArsSettings(0.01, 0.025, 8, 4, 1.0),
    "HalfCheetah-v5": ArsSettings(0.02, 0.03, 32, 4),
    "Walker2d-v5": ArsSettings(0.03, 0.025, 40, 30, 1.0),
    "Ant-v5": ArsSettings(0.015, 0.025, 60, 20, 1.0),
    "Humanoid-v5": ArsSettings(0.02, 0.0075, 230, 230, 5.0),  # RL Zoo rounds the pairs up to 256.
}
