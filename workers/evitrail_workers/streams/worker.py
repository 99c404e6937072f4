"""A worker process: it runs one consumer until it is told to stop, whatever happens to Redis."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from evitrail.connection import connected
from evitrail.errors import InvalidInput
from evitrail.overrides import unknown
from evitrail.retrievers import BUILT_IN, SUPPLEMENTARY
from evitrail.streams import Beat
from evitrail.topology import Topology, split_part
from evitrail_workers.config.config import Config
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.stages.factory import check_recipe, open_resources
from evitrail_workers.stages.per_collection import worker_stage
from evitrail_workers.store.erasure_schedule import ErasureSchedule
from evitrail_workers.store.request_log import open_log, open_telemetry
from evitrail_workers.store.resources import Resources
from evitrail_workers.streams import liveness
from evitrail_workers.streams.call_consumer import CallConsumer, Perform
from evitrail_workers.streams.collector import Collector
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.document_consumer import DocumentConsumer
from evitrail_workers.streams.feedback_consumer import FeedbackConsumer
from evitrail_workers.streams.heartbeat import Heartbeat
from evitrail_workers.streams.process import return_freed_memory
from evitrail_workers.streams.query_consumer import QueryConsumer
from evitrail_workers.streams.stage_consumer import StageConsumer
from evitrail_workers.streams.supplement import SupplementConsumer
from evitrail_workers.streams.waiting_collections import WaitingCollections
from evitrail_workers.streams.worker_connection import REDIS_ERRORS, RedisClock, check_server

log = logging.getLogger(__name__)

# A bulk load, and the counting of traces, give way to queries.
_NICENESS = {"ingest": 10, "collector": 3}
_STORE_PATIENCE_SECONDS = 30
_BESIDE_SECONDS = 10
_STORE_RETRY_SECONDS = 1.0
_RECONNECT_POLL_SECONDS = 0.05
# A batch makes many objects and no cycles, so collecting at the default 700 only costs time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run_worker(config: Config, url: str, part: str, replicas: int = 1, *, perform: Perform) -> None:
    """Redis must answer at the start. After a crash, others take over when the lease ends.

    `replicas` is how many are expected on this host, until their heartbeats tell. An ingest worker
    answers clients' calls with `perform`.
    """
    check_part(config.topology, part)
    os.nice(_NICENESS.get(part, 0))
    with closing(open_resources(config)) as resources, ExitStack() as cleanup:
        resources.neighbours = replicas
        consumer = _consumer(part, config, resources, cleanup)
        with connected(url, consumer.keys) as client:
            check_server(client)
        with Heartbeat(url, consumer, resources) as heartbeat:
            _drain_on_signal(consumer, heartbeat.beat)
            if entry := liveness.stuck_entry():
                with suppress(*REDIS_ERRORS):
                    consumer.give_up_stuck(heartbeat.connection, entry)
            _warm(consumer, config, resources, cleanup)
            return_freed_memory()
            gc.freeze()
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            heartbeat.announce_ready()
            liveness.announce_ready()
            with _beside(consumer, heartbeat, config, resources, perform):
                _serve(consumer, heartbeat)


def check_part(topology: Topology, part: str) -> None:
    parts = [each for name in topology.pools for each in topology.parts(name)]
    if part in topology.pools and part not in parts:
        raise InvalidInput(f"{part} has shards; name one of {', '.join(topology.parts(part))}")
    if part not in parts:
        raise unknown("worker", part, parts)


def _consumer(part: str, config: Config, resources: Resources, cleanup: ExitStack) -> Consumer:
    topology = config.topology
    clock = RedisClock()
    if part == "collector":
        if exporter := open_telemetry(resources.collections):
            cleanup.callback(exporter.close)
        request_log = partial(open_log, config, resources.collections)
        return Collector(topology, clock, request_log, exporter)
    if part == "ingest":
        return DocumentConsumer(topology, clock, resources)
    if part == "understanding":
        return QueryConsumer(topology, clock, worker_stage(part, resources))
    kind = SupplementConsumer if part in SUPPLEMENTARY else StageConsumer
    return kind(part, topology, clock, worker_stage(part, resources))


@contextmanager
def _beside(
    consumer: Consumer, heartbeat: Heartbeat, config: Config, resources: Resources, perform: Perform
) -> Iterator[None]:
    """Runs what some workers do on other threads, until their consumer stops."""
    work: list[Callable[[], None]] = []
    if isinstance(consumer, SupplementConsumer):
        work.append(partial(consumer.follow_store, heartbeat.beat_now))
    elif isinstance(consumer, DocumentConsumer):
        work.append(partial(_serve, WaitingCollections(consumer), heartbeat))
        work.append(partial(_serve, FeedbackConsumer(consumer, config, resources), heartbeat))
        work.append(partial(_serve_calls, CallConsumer(consumer, perform), heartbeat))
    threads = [threading.Thread(target=each, name="beside", daemon=True) for each in work]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join(_BESIDE_SECONDS)


def _serve_calls(consumer: CallConsumer, heartbeat: Heartbeat) -> None:
    _serve(consumer, heartbeat)
    consumer.drain()


def _drain_on_signal(consumer: Consumer, beat: Beat) -> None:
    def stop(*_: object) -> None:
        was_stopping = consumer.is_stopping
        consumer.is_stopping = True
        for other in consumer.followers:
            other.is_stopping = True
        if not beat.ready and not was_stopping:
            raise SystemExit

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def _warm(consumer: Consumer, config: Config, resources: Resources, cleanup: ExitStack) -> None:
    """Waits for a store that is down.

    A worker that uses the corpus also refuses settings that it was not indexed with, and keeps
    `corpus.erase_hours`.
    """
    must_check_corpus = split_part(consumer.part)[0] in (*BUILT_IN, "ingest")
    give_up_at = time.monotonic() + _STORE_PATIENCE_SECONDS
    while True:
        try:
            if must_check_corpus:
                check_recipe(config, resources)
                erasures = ErasureSchedule(config, resources.store)
                cleanup.callback(erasures.stop)
                erasures.start()
                must_check_corpus = False
            return consumer.warm()
        except StoreUnavailable as error:
            if time.monotonic() > give_up_at:
                raise
            log.warning("waiting for the store: %s", error)
            time.sleep(_STORE_RETRY_SECONDS)


def _serve(consumer: Consumer, heartbeat: Heartbeat) -> None:
    """Any error ends the connection, and the consumer goes on with the heartbeat's next one."""
    while not consumer.is_stopping:
        connection = heartbeat.connection
        if connection.error:
            time.sleep(_RECONNECT_POLL_SECONDS)
            continue
        try:
            consumer.consume(connection)
        except Exception as error:
            connection.fail(error)
