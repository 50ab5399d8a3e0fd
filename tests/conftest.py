import shutil

import pytest
from hypothesis import settings

from benchmarks import mosquitto
from benchmarks.camera_data import cell_runs, write_history
from benchmarks.workspace import DATA, camera_config, hand_config, teleop_config, write_simulated
from nocicept.connectors.embedded_broker import free_port
from nocicept.contract import quietly
from nocicept.runtime import training
from nocicept.runtime.deployment import Deployment
from tests import arm
from tests.support import Observer, Service, need

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with a config and a model of the test arm. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("trained")
    files = [arm.write(folder / f"healthy{n}.jsonl", arm.healthy(40, seed=n)) for n in range(6)]
    training.train(hand_config(folder).flows["hands"], files, quietly)
    return folder


@pytest.fixture(scope="session")
def deployment(trained):
    return Deployment.load(hand_config(trained).flows["hands"])


@pytest.fixture
def site(trained, tmp_path):
    shutil.copytree(trained / "state", tmp_path / "state")
    hand_config(tmp_path, free_port(), free_port())
    return tmp_path


@pytest.fixture(scope="session")
def trained_teleop(tmp_path_factory):
    """As `trained`, for the simulated leader and follower."""
    folder = tmp_path_factory.mktemp("teleop")
    flow = teleop_config(folder).flows["arms"]
    training.train(flow, [write_simulated(flow, folder / "healthy.jsonl", 60, range(6))], quietly)
    return folder


@pytest.fixture
def teleop_site(trained_teleop, tmp_path):
    shutil.copytree(trained_teleop / "state", tmp_path / "state", dirs_exist_ok=True)
    teleop_config(tmp_path, free_port(), free_port())
    return tmp_path


@pytest.fixture(scope="session")
def trained_camera(tmp_path_factory):
    """As `trained`, from a healthy stream and the cell's unlabelled history."""
    folder = tmp_path_factory.mktemp("camera")
    flow = camera_config(folder, settings="variations = 5000\nepochs = 14").flows["eyes"]
    healthy = write_simulated(flow, folder / "healthy.jsonl", 10, range(6))
    training.train(
        flow, [healthy, write_history(folder / "history.jsonl", cell_runs(range(24)))], quietly
    )
    return folder


@pytest.fixture(scope="session")
def camera(trained_camera):
    return Deployment.load(camera_config(trained_camera).flows["eyes"])


@pytest.fixture
def needs_mosquitto():
    need(
        mosquitto.PROGRAM, "install Mosquitto: apt-get install mosquitto, or brew install mosquitto"
    )


@pytest.fixture
def broker(site, needs_mosquitto):
    with mosquitto.Mosquitto(site) as started:
        hand_config(site, started.port, free_port())
        yield started


@pytest.fixture
def observer(broker):
    made = Observer(broker.port)
    yield made
    made.close()


@pytest.fixture
def service(site, broker):
    made = Service(site)
    yield made
    made.kill()


@pytest.fixture(scope="session")
def data():
    need(DATA.is_dir(), "set NOCICEPT_DATA to the folder of real recordings")
    return DATA
