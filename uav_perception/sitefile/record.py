"""Where the incident record is kept, and for how long."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from uav_perception.resources import at_home
from uav_perception.sitefile.base import Section


class RecordSettings(Section):
    """`gigabytes` bounds a record, and also all earlier exercises' records together."""

    folder: Path | None = None
    days: Annotated[float, Field(gt=0, le=36_500)] = 90.0
    gigabytes: Annotated[float, Field(ge=0.05, le=1e6)] = 10.0

    @field_validator("folder")
    @classmethod
    def _absolute(cls, folder: Path | None) -> Path | None:
        if folder and not (folder.is_absolute() or folder.parts[:1] == ("~",)):
            raise ValueError("give the folder's whole path, as in /srv/uav or ~/uav")
        return folder and at_home(folder)
