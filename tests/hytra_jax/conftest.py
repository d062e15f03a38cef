import pytest

from hytra_jax import read_survey
from indoor_app.demo.simulated_site import DemoSite

# Small enough to compile and train in seconds.
SMALL = [
    "--config=configs/hytra_hf.py",
    "--config.model.width=16",
    "--config.model.feed_forward_width=16",
    "--config.model.summary_width=16",
    "--config.model.head_width=64",
    "--config.model.max_tokens=6",
    "--config.model.dropout=0.1",
    "--config.optimizer.learning_rate=0.01",
    "--config.optimizer.reports=2",
    "--config.batch_size=64",
    "--config.steps=500",
]


@pytest.fixture(scope="session")
def small_flags():
    return SMALL


@pytest.fixture(scope="session")
def simulated():
    """A simulated survey, and scans from two other phones."""
    site = DemoSite(seed=3)
    return site.survey(phones=5, scans_a_room=3, seed=1), site.survey(2, 2, seed=2)


@pytest.fixture(scope="session")
def surveys(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("surveys")
    for name, table in zip(("train.csv", "test.csv"), simulated, strict=True):
        table.to_csv(folder / name, index=False)
    return read_survey(folder / "train.csv"), read_survey(folder / "test.csv")
