"""A stranger's flow, with an input that is no vector and a diagnosis that changes."""

import base64
import shutil
from pathlib import Path

from tests import arm
from tests.support import lines, nocicept


def test_an_installed_flow_trains_and_replays(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("frame_flow.py"), tmp_path)
    installed = tmp_path / "frame_flow-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: frame-flow\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[nocicept.flows]\nframes = frame_flow:FrameFlow\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "nocicept.toml").write_text(
        '[flows.eye]\nkind = "frames"\ntopic = "eye"\nmargin = 2'
    )

    def record(name, sizes):
        images = (base64.b64encode(bytes(size)).decode() for size in sizes)
        arm.write(tmp_path / name, [{"t": n / 10, "image": i} for n, i in enumerate(images)], "eye")

    record("healthy.jsonl", [100] * 50)
    record("faulty.jsonl", [100] * 10 + [10] * 10 + [900] * 10 + [100] * 30)
    nocicept("train", "eye", "healthy.jsonl", cwd=tmp_path)
    events = lines(nocicept("replay", "faulty.jsonl", "--json", cwd=tmp_path).stdout)
    told = [(event["state"], event["fault"], event["robot"]) for event in events]
    assert told == [
        ("firing", "dark", "eye"),
        ("firing", "noise", "eye"),
        ("resolved", "noise", "eye"),
    ]
    assert len({(event["id"], event["started"]) for event in events}) == 1
