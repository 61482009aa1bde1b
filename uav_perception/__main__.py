"""`python -m uav_perception`, which is how `torchrun` starts the command."""

import sys

from uav_perception.cli.main import main

sys.exit(main())
