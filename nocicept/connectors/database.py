"""Opens one of our SQLite files, whose format version is its `user_version`."""

import sqlite3
from pathlib import Path

from nocicept.contract import InputError


def open_database(path: Path, schema: str, version: int) -> sqlite3.Connection:
    try:
        database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise InputError(f"{path} has format {found}, from a later Nocicept. Upgrade this one")
        if not found:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
        database.execute("PRAGMA synchronous = FULL")
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: {error}. Restore it, or move it away to start afresh") from None
    return database
