"""What a released version wrote still opens.

Each archive in `stored` has a model of the test arm, a recording of the first 250 samples of
`arm.biased()`, a checkpoint after those with the incident standing, and ten more in the spool.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nocicept.runtime import recovery
from tests import arm
from tests.support import eventually, lines, nocicept, raised


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda p: p.name)
def stored(request, site):
    shutil.rmtree(site / "state")
    shutil.unpack_archive(request.param, site)
    return site


def test_the_service_carries_on(stored, service, observer):
    [firing] = lines(nocicept("replay", "recording.mcap", "--json", cwd=stored).stdout)
    assert raised([firing]) == [("sensor_fault", "joint1")]
    service.start()
    eventually(lambda: service.metric("samples_total") == 10)
    assert service.metric("incident_firing", channel="joint1") == 1
    observer.send([arm.biased()[260:]])
    [resolved] = eventually(lambda: observer.on("alerts"))
    assert (resolved["id"], resolved["ended"]) == (firing["id"], 1006.0)


def test_a_half_written_checkpoint_is_dropped(stored):
    with closing(sqlite3.connect(stored / "state/checkpoints/part-0.sqlite3")) as database:
        whole = database.execute("SELECT * FROM snaps").fetchall()
        with database:
            database.execute(
                "INSERT INTO snaps (step_id, state_key, snap_epoch, ser_change) "
                "SELECT DISTINCT step_id, state_key, "
                "(SELECT max(worker_frontier) FROM fronts), x'00' FROM snaps"
            )
        recovery.prepare(stored / "state")
        assert whole and database.execute("SELECT * FROM snaps").fetchall() == whole


@pytest.mark.parametrize("name", ["spool.sqlite", "outbox.sqlite", "checkpoints/format"])
def test_a_later_format_is_refused(stored, name):
    if name.endswith(".sqlite"):
        with closing(sqlite3.connect(stored / "state" / name)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        (stored / "state" / name).write_text("99")
    assert "from a later Nocicept" in nocicept("run", cwd=stored, code=2).stderr
