import os
import sys
import threading

import pytest

from recall.embedders import cores
from recall.embedders.cores import Cores, Duty


@pytest.fixture
def cores_of(monkeypatch):
    monkeypatch.setenv("RECALLD_EMBEDDER_THREADS", "2")

    def make(duty):
        monkeypatch.setattr(cores, "_duty", duty)
        return Cores()

    return make


def test_batches_run_side_by_side_and_come_back_in_order(cores_of):
    both = threading.Barrier(2, timeout=10)

    def run(batch):
        both.wait()
        return -batch

    assert cores_of(Duty.COMMAND).map(run, [1, 2, 3, 4]) == [-1, -2, -3, -4]


def test_a_web_process_gives_its_threads_to_one_text_and_a_worker_to_many(cores_of):
    assert [cores_of(duty).threads_for_a_batch for duty in (Duty.WEB, Duty.WORKER)] == [2, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a thread its own priority")
def test_a_worker_embeds_at_the_lowest_priority_and_keeps_its_own(cores_of):
    def priority(_=None):
        return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())

    own = priority()

    assert (cores_of(Duty.WORKER).map(priority, [1, 2]), priority()) == ([19, 19], own)


def test_a_worker_whose_threads_get_no_time_does_the_rest_itself(cores_of, monkeypatch):
    monkeypatch.setattr(cores, "YIELD_SECONDS", 0.01)
    caller, caught_up = threading.current_thread(), threading.Event()

    def run(batch):
        if threading.current_thread() is not caller:
            assert caught_up.wait(10)
        elif batch == 2:
            caught_up.set()
        return batch

    assert cores_of(Duty.WORKER).map(run, range(6)) == [0, 1, 2, 3, 4, 5]
