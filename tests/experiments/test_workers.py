import os
import signal
import socket
from contextlib import contextmanager

import pytest

import dpanc
from dpanc.experiments import workers
from dpanc.experiments.evaluate import evaluate

pytestmark = pytest.mark.slow


def run(ring, **options):
    return evaluate(["solver", "ssanc", "fxlms"], ring.with_filter_length(64), cases=44, **options).rows


@pytest.fixture(scope="module")
def serial(ring):
    return run(ring)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as started:
        yield started


def test_two_processes_give_the_serial_figures(ring, serial):
    assert run(ring, jobs=2) == serial


def test_a_cluster_gives_the_serial_figures(ring, serial, cluster):
    assert run(ring, scheduler=cluster.scheduler_address) == serial
    with workers.workers(scheduler=cluster.scheduler_address) as mapper:
        assert set(mapper(lambda _: os.getpid(), range(40))) == {nanny.pid for nanny in cluster.workers.values()}


def test_a_killed_worker_changes_nothing(ring, serial, cluster):
    killed = []

    @contextmanager
    def kill_midway(description, total):
        done = []

        def advance(amount):
            done.append(amount)
            if len(done) == 3:
                killed.append(cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

        yield advance

    assert run(ring, scheduler=cluster.scheduler_address, progress=kill_midway) == serial
    assert killed and cluster.workers[0].pid != killed[0]


def test_a_local_worker_that_dies_is_reported():
    with pytest.raises(dpanc.DpancError, match="worker process died"), workers.workers(jobs=2) as mapper:
        list(mapper(os._exit, [1, 1]))


def test_an_address_with_no_scheduler_is_named(ring, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed, pytest.raises(dpanc.DpancError, match="no Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        run(ring, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
