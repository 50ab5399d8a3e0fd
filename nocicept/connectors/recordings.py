"""Finds, reads and writes recordings, whatever their format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from nocicept.connectors import jsonl, mcap_files
from nocicept.contract import Batch, InputError, Progress

_FORMATS = {".jsonl": jsonl, ".ndjson": jsonl, ".mcap": mcap_files}


def find(paths: Sequence[Path]) -> list[Path]:
    """The files themselves, with each folder replaced by the recordings in it."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such recording")
        inside = sorted(each for each in path.rglob("[!.]*") if each.suffix.lower() in _FORMATS)
        if path.is_dir() and not inside:
            raise InputError(f"{path}: this folder holds no .jsonl or .mcap file")
        files += inside or [path]
    return files


def read(files: Sequence[Path], progress: Progress = lambda *_: None) -> Iterator[Batch]:
    """Each file ends a run. A bad file raises last, so that it costs no other file's data."""
    total, done, problems = sum(path.stat().st_size for path in files), 0, []
    for path in files:
        try:
            with path.open("rb") as file:
                for batch in _format(path).read(file, path):
                    progress(f"reading {path.name}", (done + file.tell()) / total if total else 0)
                    yield batch
            done += path.stat().st_size
        except InputError as problem:
            problems.append(problem)
        except OSError as problem:
            problems.append(InputError(f"{path}: {problem.strerror}"))
        yield Batch([], None, ends_run=True)
    if problems:
        raise problems[0]


@contextmanager
def create(path: Path) -> Iterator[Callable[[Batch], None]]:
    """Yields the function that writes. An existing file is never overwritten."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a recording's name must end in .mcap or .jsonl")
    try:
        file = path.open("xb")
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}. Choose another name") from None
    with file:
        writer = _format(path).Writer(file)
        try:
            yield writer.write
        finally:
            writer.finish()


def _format(path: Path) -> ModuleType:
    return _FORMATS.get(path.suffix.lower(), jsonl)
