from helpers import at

from uav_perception.clocks import SiteClock
from uav_perception.datatypes import SECOND


def test_a_synchronised_stamp_is_its_own_time():
    assert SiteClock().place("a", at(0), at(0.04)).time == at(0)


def test_sensors_on_one_foreign_clock_stay_exactly_comparable():
    clock = SiteClock()
    first, second = clock.place("a", 5 * SECOND, at(0.01)), clock.place("b", 5 * SECOND, at(0.03))
    assert first.time == second.time == at(0.01)
    assert first.stamp == 5 * SECOND


def test_one_stray_stamp_is_dropped_and_three_are_a_jump():
    clock = SiteClock()
    clock.place("a", at(0), at(0))
    assert clock.place("a", at(3600), at(0.1)) is None
    assert not clock.place("a", at(0.2), at(0.2)).jumped
    placed = [clock.place("a", at(n / 10 - 50), at(n / 10)) for n in (3, 4, 5)]
    assert placed[:2] == [None, None]
    assert (placed[2].jumped, placed[2].time) == (True, at(0.5))
    assert clock.skews() == {"a": 50}


def test_zero_and_repeated_stamps_follow_arrival():
    clock = SiteClock()
    assert [clock.place("zero", 0, at(n)).stamp for n in range(3)] == [at(0), at(1), at(2)]
    assert [clock.place("stuck", at(0), at(n)).stamp for n in range(3)] == [at(0), at(1), at(2)]


def test_a_first_message_that_was_held_up_does_not_put_the_rest_in_the_future():
    clock = SiteClock()
    for name in "ab":
        clock.place(name, at(-3600), at(0.9))
    assert clock.place("a", at(-3599), at(1.02)).time == at(1.02)
    assert clock.place("b", at(-3599), at(1.3)).time == at(1.02)
