"""Which nodes a launch starts. `ros2 launch` and `uav-perception launch` both follow it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from uav_perception.errors import InputError
from uav_perception.inference.gpu_presence import wants_gpu
from uav_perception.outputs.result_files import check_unused
from uav_perception.resources import DDS_PROFILE, EXAMPLE_SITE
from uav_perception.sitefile.loading import load_site
from uav_perception.sitefile.schema import Site

_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
# Without these, glibc maps and zeroes fresh memory for every picture.
_KEEP_PICTURE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "134217728"}


class LaunchOptions(BaseModel):
    """The launch arguments. Every node gets them all as parameters."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    site: str = Field(default="", description="site file; default: the bag's own, or the example")
    bag: str = Field(default="", description="bag to replay in place of live sensors")
    rate: float = Field(default=1.0, ge=0, description="replay speed; 0 is as fast as the nodes go")
    sim: bool = Field(default=False, description="simulate the site's sensors")
    seed: int = Field(default=0, ge=0, lt=2**63, description="which simulated scene")
    seconds: float = Field(
        default=0.0, ge=0, description="stop the simulation after this long; 0 never"
    )
    out: str = Field(default="", description="folder for result files and an annotated video")

    @property
    def exercise(self) -> bool:
        return bool(self.bag or self.sim)

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> "LaunchOptions":
        try:
            options = cls.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{first['loc'][0]}:={first['input']}: {first['msg']}; "
                f"the arguments are {', '.join(cls.model_fields)}"
            ) from None
        if options.bag and options.sim:
            raise InputError("bag:= and sim:=true both supply the sensors: give one of them")
        paths = {name: getattr(options, name) for name in ("site", "bag", "out")}
        absolute = {name: str(Path(p).expanduser().absolute()) for name, p in paths.items() if p}
        return options.model_copy(update=absolute)

    def load_site(self) -> Site:
        if self.site or not self.bag:
            return load_site(Path(self.site or EXAMPLE_SITE))
        from uav_perception.recordings.bag_reader import Bag  # noqa: PLC0415 - live nodes need none

        with Bag(Path(self.bag)) as bag:
            return bag.site()


@dataclass(frozen=True)
class NodePlan:
    """If a node that does not respawn exits, the launch ends."""

    executable: str
    namespace: str
    parameters: dict[str, str | float | bool]
    respawn: bool
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.namespace}/{self.executable}"


def plan_nodes(options: LaunchOptions) -> list[NodePlan]:
    """Checks the site, bag and result folder first, so that bad input starts nothing."""
    site = options.load_site()
    if options.bag:
        from uav_perception.recordings.bag_reader import Bag  # noqa: PLC0415

        with Bag(Path(options.bag)) as bag:
            bag.feeds(site)
    if options.out:
        check_unused(Path(options.out))
    return list_nodes(options, site)


def list_nodes(options: LaunchOptions, site: Site) -> list[NodePlan]:
    shared, live = options.model_dump(), not options.exercise
    memory = {name: os.environ.get(name, value) for name, value in _KEEP_PICTURE_MEMORY.items()}
    sender = {_PROFILE_VARIABLE: os.environ.get(_PROFILE_VARIABLE, str(DDS_PROFILE))}
    nodes = [NodePlan("fusion", "/uav", shared, live)]
    # A replay feeds one message at a time, so it has nothing to batch.
    batched = len(site.rigs) > 1 and not options.bag and wants_gpu(site.inference.backend)
    if batched:
        nodes.append(NodePlan("detectors", "/uav", shared, live, memory))
    for rig in site.rigs:
        namespace, own = f"/uav/{rig.name}", shared | {"rig": rig.name}
        if not batched:
            nodes.append(NodePlan("detector", namespace, own, live, memory))
        nodes.append(NodePlan("tracker", namespace, own, live))
        if rig.driven and not options.bag:
            nodes.append(NodePlan("pointer", namespace, own, live))
    for executable, sensors in (("acoustic", site.microphones), ("adsb", site.adsb)):
        nodes += [
            NodePlan(executable, f"/uav/{own.name}", shared | {"sensor": own.name}, live)
            for own in sensors
            if live and own.source
        ]
    if options.out:
        nodes.append(NodePlan("recorder", "/uav", shared, respawn=False, environment=memory))
    if not live:
        source = "player" if options.bag else "simulator"
        nodes.append(NodePlan(source, "/uav", shared, respawn=False, environment=sender))
    return nodes
