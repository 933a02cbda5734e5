"""A search that does not improve says so."""

from pathlib import Path

import gymnasium
import pytest

from tests.training.support import PENDULUM, SPHERE


@pytest.mark.parametrize(("generations", "reported_count"), [(30, 30), (250, 100)])
def test_flat_fitness_is_reported_once(train, generations, reported_count):
    run = train(SPHERE, objective="objectives:flat", algo="nes", generations=generations)
    [note] = run.attrs["notes"]
    assert f"flat for {reported_count} generations" in note and "--sigma" in note


def test_flat_fitness_is_reported_in_the_users_sign(train):
    run = train(SPHERE, objective="objectives:flat", minimize=True, algo="nes", generations=10)
    assert "every member has 1." in run.attrs["notes"][0]


def test_a_progressing_search_gets_no_note(train):
    assert not train(SPHERE, generations=120, algo="nes").attrs["notes"]


def test_diverging_episodes_are_counted(train, tmp_path):
    model = Path(gymnasium.make("InvertedPendulum-v5").unwrapped.fullpath).read_text()
    (tmp_path / "unstable.xml").write_text(model.replace('gear="100"', 'gear="1e20"'))
    run = train(PENDULUM, env_arg={"xml_file": tmp_path / "unstable.xml"})
    [note] = [note for note in run.attrs["notes"] if "diverged" in note]
    assert "8 of 8 episodes" in note and "time step" in note
