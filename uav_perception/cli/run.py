"""`uav-perception run`."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from tqdm import tqdm

from uav_perception.cli.progress import progress
from uav_perception.cli.sources import open_recording
from uav_perception.datatypes import SECOND, Alert, Input
from uav_perception.errors import InputError
from uav_perception.evaluation.expectations import differences, load_expected
from uav_perception.outputs.result_files import check_unused, describe_alert, report_dropped
from uav_perception.outputs.run_record import RunRecord
from uav_perception.pipeline import Pipeline

UNEXPECTED_ALERTS = 1


def main(arguments: Namespace) -> int:
    expected = arguments.expect and load_expected(arguments.expect)
    recording = open_recording(arguments)
    site = recording.site
    check_unused(arguments.out)
    pipeline = Pipeline(site, pictures=not arguments.sightings)
    sys.setswitchinterval(1e-4)  # the searching thread must not wait long for the interpreter
    alerts = []
    unit = "messages" if arguments.bag or arguments.sightings else "frames"
    fused = bool(arguments.site or arguments.bag)
    with RunRecord(
        arguments.out, site, fused=fused, video=arguments.video and not arguments.sightings
    ) as record:
        problems = []

        def inputs() -> Iterator[tuple[int, Input]]:
            """Input that breaks off ends the run in good order, and is reported afterwards."""
            try:
                for time, item in progress(recording.inputs, recording.count, unit):
                    record.add(item)
                    yield time, item
            except InputError as error:
                problems.append(str(error))

        for result in pipeline.run(inputs()):
            record.add(result)
            if isinstance(result, Alert):
                alerts.append(result)
                tqdm.write(f"{result.stamp / SECOND:.2f} s  {describe_alert(result)}")
    report_dropped(problems + pipeline.dropped(), arguments.out)
    wrong = [] if expected is None else differences(expected, alerts)
    for line in wrong:
        print(line, file=sys.stderr)
    return UNEXPECTED_ALERTS if wrong else 0
