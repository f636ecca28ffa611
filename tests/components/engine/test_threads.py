"""Sharing the work of a fused stage among threads."""

import threading
import time

import pytest

from tfx_sequences._src.engine.stages import Pinned
from tfx_sequences._src.engine.threads import Workers


def in_threads(functions, inputs, threads):
    found = {}
    Workers(functions, inputs, found.__setitem__).run(threads)
    return [found[origin] for origin in sorted(found)]


def test_the_results_of_one_input_are_shared_among_threads():
    meeting = threading.Barrier(3, timeout=60)

    def meet(number):
        meeting.wait()
        yield -number

    assert in_threads([range, meet], [6], threads=3) == [0, -1, -2, -3, -4, -5]


def test_threads_finish_what_is_begun_before_they_read_on():
    held, most = set(), []

    def read(start):
        for number in range(start, start + 500):
            held.add(number)
            yield number

    def write(number):
        most.append(len(held))
        held.remove(number)
        yield number

    assert in_threads([read, write], [0, 500, 1000], threads=2) == list(range(1500))
    assert max(most) <= 4


def test_a_pinned_function_stays_in_this_thread_and_holds_the_reading_back():
    """Each thread may hold one element. Any number may overtake one whose thread is paused."""
    held = set()

    def reading(number):
        held.add(number)
        yield number

    def where(number):
        time.sleep(0.0001)  # This lets the other threads run, and read on if they may.
        count = len(held)
        held.remove(number)
        yield threading.get_ident(), count <= 3

    found = in_threads([reading, Pinned(where), lambda pair: [pair]], range(500), threads=3)
    assert found == [(threading.get_ident(), True)] * 500


def test_an_error_in_one_thread_stops_the_others():
    def endless(_):
        while True:
            yield 0

    with pytest.raises(ZeroDivisionError):
        in_threads([endless, lambda zero: [1 / zero]], [None, None], threads=2)
