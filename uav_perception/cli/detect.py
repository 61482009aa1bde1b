"""`uav-perception detect`."""

import csv
from argparse import Namespace

from uav_perception.cli.progress import progress
from uav_perception.cli.sources import overridden
from uav_perception.datatypes import Band, Pair
from uav_perception.naming.stills import name_still
from uav_perception.outputs.result_files import box_row, check_unused, report_dropped
from uav_perception.pipeline import build_detector, open_namer
from uav_perception.recordings.footage import list_pictures
from uav_perception.recordings.recording import site_of_cameras


def main(arguments: Namespace) -> int:
    band: Band = "rgb" if arguments.rgb else "ir"
    paths = sorted(list_pictures(arguments.rgb or arguments.ir), key=lambda path: path.name)
    site = overridden(site_of_cameras([band]), arguments)
    check_unused(arguments.out)
    detector, namer = build_detector(site, site.rigs[0]), open_namer(site)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "pictures.csv").open(
        "w", encoding="utf-8", errors="surrogateescape", newline=""
    ) as file:
        # The leading ./ keeps a spreadsheet from taking a name for a formula.
        csv.writer(file).writerows(
            [("frame", "file"), *enumerate((f"./{p.name}" for p in paths), 1)]
        )
    pairs = (Pair(number, 0, {band: path}) for number, path in enumerate(paths, 1))
    with (arguments.out / "detections.txt").open("x", encoding="utf-8") as file:
        for pair in progress(pairs, len(paths), "pictures"):
            for seen in detector.search(pair).values():
                for found in seen.detections():
                    label = name_still(namer, found)
                    file.write(box_row(pair.number, -1, found.box, found.score, label))
    report_dropped(detector.faults.summary(), arguments.out)
    return 0
