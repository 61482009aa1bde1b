"""Input past each stated limit is refused quickly, by a process that has little memory."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

RIG = "rigs: [{name: a, rgb: {topic: a}}]\n"
CAPPED = """
import resource, sys
from uav_perception.cli.main import main
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (8,) * 2)
sys.exit(main(sys.argv[1:]))
"""


def refusal(folder, *arguments):
    command = [sys.executable, "-c", CAPPED, *arguments, "--out", "out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr[-2000:]
    return done.stderr


def laughs(form):
    levels = (f"a{n}: &a{n} {form % ', '.join([f'*a{n - 1}'] * 9)}\n" for n in range(1, 12))
    return "a0: &a0 {x: 1}\n" + "".join(levels)


SITES = {
    "aliases": (laughs("[%s]") + RIG, "1,000,000 values"),
    "merges": (laughs("{<<: [%s]}") + RIG, "1,000,000 values"),
    "nesting": ("rigs: " + "[" * 400_000, "nested over 32"),
    "a loop": ("rigs: &a [*a]", "nested over 32"),
    "size": (RIG + "#" * 1_000_001, "over 1 MB"),
    "rigs": (json.dumps({"rigs": [{"name": "a", "rgb": {"topic": "a"}}] * 129}), "at most 128"),
    "zones": (
        RIG + "zones: " + str([{"name": "z", "polygon": [[0, 0], [1, 0], [0, 1]]}] * 201),
        "at most 200",
    ),
    "corners": (
        RIG + "zones: " + str([{"name": "z", "polygon": [[0, 0]] * 10_001}]),
        "at most 10000",
    ),
    "nested GeoJSON": (RIG + "zones: deep.geojson", "not GeoJSON"),
}


@pytest.mark.parametrize("case", SITES)
def test_a_site_file_past_a_limit(tmp_path, case):
    text, message = SITES[case]
    (tmp_path / "site.yaml").write_text(text)
    (tmp_path / "deep.geojson").write_text("[" * 900_000)
    assert message in refusal(tmp_path, "simulate", "--site", "site.yaml")


def png_of(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(1 << 20)))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    "arguments", [["run", "--rgb", "."], ["detect", "--rgb", "."], ["run", "--rgb", "1.png"]]
)
def test_a_small_file_that_would_unpack_to_gigabytes(tmp_path, arguments):
    (tmp_path / "1.png").write_bytes(png_of(15_000))
    assert "over 8192x4320" in refusal(tmp_path, *arguments)


def test_a_table_past_its_limit(tmp_path):
    (tmp_path / "site.yaml").write_text(RIG)
    with (tmp_path / "seen.csv").open("wb") as file:
        file.truncate(201_000_000)
    assert "200 MB" in refusal(tmp_path, "run", "--site", "site.yaml", "--sightings", "seen.csv")


def test_a_bag_that_claims_a_huge_record(tmp_path):
    Path(tmp_path, "a.mcap").write_bytes(b"\x89MCAP0\r\n\x01" + struct.pack("<Q", 1 << 60))
    assert "not a readable bag" in refusal(tmp_path, "run", "--bag", "a.mcap")
