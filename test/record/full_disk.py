"""Fills the small disk that it is given, under a working archive."""

import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from conftest import Make

from uav_perception.outputs.record import evidence
from uav_perception.outputs.record.archive import Archive
from uav_perception.outputs.record.folders import RESERVE
from uav_perception.outputs.record.history import History
from uav_perception.outputs.record.journal import Journal
from uav_perception.resources import EXAMPLE_SITE
from uav_perception.sitefile.loading import load_site


def fill(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def main(disk):
    evidence.KEEP_FREE = 0  # so that the writes themselves fail
    make, site, folder = Make(), load_site(EXAMPLE_SITE), disk / "live"
    with closing(Journal(folder, site)) as journal:
        (folder / RESERVE).write_bytes(bytes(200_000))
        fill(disk / "other")
        assert journal.add_alert(make.alert(1)), journal.problem
        assert not (folder / RESERVE).exists()
    (disk / "other").unlink()

    with closing(Archive(folder, site, {}, patient=True)) as archive:
        make.play(archive, 0, 3, [make.alert(2, 1)], numbers=(2, 3))
        while not list(folder.glob("incidents/2/*.mp4")):
            time.sleep(0.01)
        fill(disk / "other")
        make.play(archive, 3, 20, [make.alert(3, 5), make.alert(2, 6, "end")], numbers=(2, 3))
        while len(archive.problems) < 2:
            time.sleep(0.01)
        assert "full" in " ".join(archive.problems)
        assert "No space left" in " ".join(archive.problems)
        (disk / "other").unlink()
    with closing(Archive(folder, site, {}, patient=True)):
        pass
    history = History(folder)
    assert {summary.id for summary in history.search()} == {1, 2, 3}
    assert history.incident(2).summary.ended
    assert history.incident(2).replay


if __name__ == "__main__":
    main(Path(sys.argv[1]))
