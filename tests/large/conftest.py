from tests.training.conftest import train as train
