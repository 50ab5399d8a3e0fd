import json

import pytest

from nocicept.connectors import recordings
from nocicept.contract import Batch, InputError, Message

LINES = [json.dumps({"topic": "a/b", "payload": {"t": n}}) for n in range(3)]


def read(*paths):
    return [message for batch in recordings.read(paths) for message in batch.messages]


def times(path):
    return [json.loads(message.payload)["t"] for message in read(path)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        "Cell 7, Tuesday\n# healthy\n\n" + "\n  \n".join(LINES) + "\n\n",
        "\n".join(LINES) + '\n{"topic": "a/b", "pay',
        "\n".join(line.replace("}}", ', "x": NaN}}') for line in LINES),
        "\n".join(json.dumps({"t": n}) for n in range(3)),
        "\n".join(json.dumps({"topic": "a/b", "payload": json.dumps({"t": n})}) for n in range(3)),
    ],
    ids=["plain", "windows", "cr", "headings", "cut off", "nan", "bare", "payload as text"],
)
def test_json_lines_as_people_save_them(tmp_path, text):
    (tmp_path / "a.jsonl").write_bytes(text.encode())
    assert times(tmp_path / "a.jsonl") == [0, 1, 2]


def test_a_bad_line_is_named_and_costs_no_other(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join([LINES[0], "{oops", *LINES[1:]]))
    (tmp_path / "b.jsonl").write_text(LINES[0])
    given = []
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: not JSON"):
        for batch in recordings.read(recordings.find([tmp_path])):
            given += batch.messages
    assert len(given) == 4


@pytest.mark.parametrize("name", ["a.jsonl", "a.mcap"])
@pytest.mark.parametrize("content", [b"", b"t,joint\n1,2\n", bytes(range(256)) * 9])
def test_other_files_are_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_mcap_keeps_bytes_and_receive_times(tmp_path):
    sent = [Batch([Message("a", b"\xff\x00"), Message("b", b"")], 100.0)]
    sent += [Batch([Message("a", b"{ }")], 102.5)]
    with recordings.create(tmp_path / "a.mcap") as write:
        for batch in sent:
            write(batch)
    ticks, end = [Batch([], 101.0), Batch([], 102.0)], Batch([], None, True)
    assert list(recordings.read([tmp_path / "a.mcap"])) == [sent[0], *ticks, sent[1], end]


def test_a_cut_off_mcap_gives_what_is_whole(tmp_path, caplog):
    path, sent = tmp_path / "a.mcap", [Message("a", b"%d" % n * 50) for n in range(20_000)]
    with recordings.create(path) as write:
        write(Batch(sent, 100.0))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = read(path)
    assert 5000 < len(found) < 15_000
    assert found == sent[: len(found)]
    assert "cut off" in caplog.text


def test_mcap_conformance_files(data):
    files = sorted((data / "formats/mcap/TenMessages").glob("*.mcap"))
    assert files
    for path in files:
        records = json.loads(path.with_suffix(".json").read_text())["records"]
        fields = [dict(each["fields"]) for each in records if each["type"] == "Message"]
        assert [m.payload for m in read(path)] == [bytes(map(int, f["data"])) for f in fields]


def test_a_recording_is_never_overwritten(tmp_path):
    (tmp_path / "a.mcap").write_text("precious")
    with pytest.raises(InputError, match="exists"), recordings.create(tmp_path / "a.mcap"):
        pass
    assert (tmp_path / "a.mcap").read_text() == "precious"
