"""Prepares the folder in which Bytewax keeps its checkpoints."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from bytewax.recovery import RecoveryConfig, init_db_dir

from nocicept.contract import InputError

FORMAT = 1
"""Covers the dataflow's step ids, its one shard, and the layout of `Monitor.snapshot`."""


def prepare(state_dir: Path) -> RecoveryConfig:
    """Call this before the dataflow starts: opening its database meanwhile loses checkpoints."""
    folder = state_dir / "checkpoints"
    if not folder.exists():
        staged = state_dir / "checkpoints.new"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        init_db_dir(staged, 1)
        (staged / "format").write_text(f"{FORMAT}\n")
        staged.rename(folder)
    try:
        found = int((folder / "format").read_text())
        if found > FORMAT:
            raise InputError(
                f"{folder} has format {found}, from a later Nocicept. Upgrade this one"
            )
        _drop_uncommitted(folder / "part-0.sqlite3")
    except (OSError, ValueError, sqlite3.DatabaseError) as error:
        raise InputError(
            f"the checkpoints in {folder} are damaged: {error}. Move the folder away to start "
            "afresh; standing incidents will be forgotten"
        ) from None
    return RecoveryConfig(folder)


def _drop_uncommitted(path: Path) -> None:
    """A crash between writing snapshots and the frontier leaves rows that Bytewax later loads."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            """
            DELETE FROM snaps WHERE snap_epoch >= (
                SELECT ifnull(
                    (SELECT min(worker_frontier) FROM fronts WHERE fronts.ex_num = exs.ex_num),
                    resume_epoch
                )
                FROM exs ORDER BY ex_num DESC LIMIT 1
            )
            """
        )
