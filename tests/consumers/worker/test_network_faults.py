"""Faults between the worker and a broker of these tests' own."""

import signal
from contextlib import ExitStack, closing

import pytest

from consumers.kafka.client import TransientError
from consumers.worker import inputs
from tests.consumers.conftest import started
from tests.support.logging_states import SILENCERS, silenced
from tests.support.proxy import ADD_PARTITIONS, COMMIT, JOIN, OFFSETS, Proxy
from tests.support.tripwire import at
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def proxy():
    with closing(Proxy()) as made:
        yield made


@pytest.fixture(scope="module")
def cluster(proxy):
    with ExitStack() as stack:
        running = started(stack, behind=proxy.port)
        proxy.broker_port = running.proxied_port
        yield running


@pytest.fixture
def proxied(scene, proxy):
    scene.feed(10)
    scene.run()
    scene.feed(300, bad=3)
    return scene.client(bootstrap_servers=f"127.0.0.1:{proxy.port}")


def test_a_commit_whose_reply_is_lost_counts_once(scene, proxy, proxied):
    lose_the_reply = at("offsets sent", lambda: proxy.hold_next(COMMIT).released.set())
    worker = scene.run(client=proxied, hook=lose_the_reply)
    assert worker.status.recoveries
    scene.check(worker.model)


@pytest.mark.parametrize("silencer", SILENCERS)
def test_a_retried_commit_is_reported_however_logging_is_set_up(
    scene, proxy, proxied, opened, silencer
):
    producer = opened(proxied.producer([scene.output], scene.group))
    producer.begin()
    producer.send(scene.output, b"answer")
    producer.flush()
    proxy.hold_next(COMMIT).released.set()
    with silenced(silencer), pytest.raises(TransientError, match="dropped during a commit"):
        producer.commit()


def test_a_retried_commit_is_reported_after_other_lost_connections(scene, proxy, proxied, opened):
    """librdkafka leaves out of its log a failure that is like the last ones."""
    producer = opened(proxied.producer([scene.output], scene.group))
    producer.begin()
    for partition in range(3):
        proxy.hold_next(ADD_PARTITIONS).released.set()
        producer.send(scene.output, b"answer", partition=partition)
        producer.flush()
    proxy.hold_next(COMMIT).released.set()
    with pytest.raises(TransientError, match="dropped during a commit"):
        producer.commit()


@pytest.mark.parametrize("silencer", ["nothing", "disable"])
def test_a_late_commit_cannot_commit_half_of_the_next_transaction(scene, proxy, proxied, silencer):
    held = []
    scene.enter_context(silenced(silencer))

    def hook(step):
        if step == "offsets sent" and not held:
            held.append(proxy.hold_next(COMMIT))
            scene.feed(300, labelled=1)
        elif step == "answers written" and held and not held[0].released.is_set():
            held[0].deliver()
            raise TransientError("the rest of this transaction is lost")

    running = scene.start(client=proxied, hook=hook)
    running.until(lambda: held and held[0].answered.is_set())
    running.until_learned(scene.labelled)
    scene.check(running.stop().model)


def test_offsets_that_never_reach_their_coordinator_cannot_hang_a_worker(scene, proxy, proxied):
    def cut_off():
        proxy.hold_next(OFFSETS)
        proxy.is_shut = True

    running = scene.start(client=proxied, hook=at("delta written", cut_off), exit_at_end=True)
    try:
        running.until(lambda: running.status.recoveries)
    finally:
        proxy.is_shut = False
    scene.check(running.wait().model)


def test_a_join_that_is_never_answered_is_begun_again(scene, proxy, proxied, monkeypatch):
    monkeypatch.setattr(inputs, "_LONGEST_JOIN", 5.0)
    proxy.hold_next(JOIN, cuts=False)
    scene.check(scene.run(client=proxied).model)


def test_a_worker_outlasts_a_broker_that_dies_in_the_middle_of_a_commit(scene, cluster):
    scene.feed(3000, bad=3)
    was_killed = []
    hook = at("delta written", lambda: was_killed.append(cluster.kill()))
    running = scene.start(hook=hook, exit_at_end=True)
    running.until(lambda: was_killed)
    cluster.start()
    scene.check(running.wait().model)


def test_a_worker_can_be_stopped_while_the_broker_is_down(scene, cluster):
    scene.feed(100)
    worker = scene.spawn()
    eventually(lambda: "reading" in worker.log and len(scene.answers()) == 100)
    cluster.kill()
    try:
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0, worker.log
    finally:
        cluster.start()
    assert "Traceback" not in worker.log
