"""One scene for several computers, each of which starts when it likes."""

from dataclasses import replace

from uav_perception.datatypes import SECOND
from uav_perception.simulation.traffic import ROUND, Flight, flights_of_round


def flights_by_the_clock(start: int, seed: int, number: int) -> list[Flight]:
    """A round of a simulation that began at the stamp `start`, in a scene that began in 1970."""
    began = start / SECOND
    current = int(began // ROUND) + number
    flights = (
        replace(flight, start=flight.start - began)
        for own in range(current - 1, current + 2)
        for flight in flights_of_round(seed, own)
    )
    return [flight for flight in flights if max(flight.start // ROUND, 0) == number]
