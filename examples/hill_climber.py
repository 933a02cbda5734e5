"""Your own strategy: move to the best member, and shrink sigma in every generation.

python -m mpi_es --env CartPole-v1 --algo examples.hill_climber:HillClimber --decay 0.99
"""

from mpi_es.strategies import Strategy, StrategySettings, number, setting


class HillClimber(Strategy):
    class Settings(StrategySettings):
        decay: float = setting(0.97, number(above=0, high=1), "factor on sigma per generation")

    def create_state(self):
        return {"sigma": self.settings.sigma}

    def sample(self, rng):
        noise = rng.standard_normal((self.population, self.dim))
        return self.state["mean"] + self.state["sigma"] * noise

    def update(self, members, ranking):
        self.state["mean"] = members[ranking.order[0]]
        self.state["sigma"] *= self.settings.decay

    def get_variances(self):
        return self.state["sigma"] ** 2
