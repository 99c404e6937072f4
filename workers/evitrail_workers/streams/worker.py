"""A worker process: it runs its workers until it is told to stop, whatever happens to Redis."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

from evitrail.retrievers import BUILT_IN, SUPPLEMENTARY
from evitrail.topology import split_part
from evitrail_workers.config.config import Config
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.stages.factory import check_recipe, open_resources
from evitrail_workers.stages.per_collection import worker_stage
from evitrail_workers.store.erasure_schedule import ErasureSchedule
from evitrail_workers.store.request_log import open_log, open_telemetry
from evitrail_workers.store.resources import Resources
from evitrail_workers.streams import liveness
from evitrail_workers.streams.call_consumer import CallConsumer, Perform
from evitrail_workers.streams.chaining import Chain
from evitrail_workers.streams.collector import Collector
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.document_consumer import DocumentConsumer
from evitrail_workers.streams.feedback_consumer import FeedbackConsumer
from evitrail_workers.streams.lane_threads import LaneThreads, start_consuming
from evitrail_workers.streams.process import return_freed_memory
from evitrail_workers.streams.query_consumer import QueryConsumer
from evitrail_workers.streams.stage_consumer import StageConsumer
from evitrail_workers.streams.supplement import SupplementConsumer
from evitrail_workers.streams.waiting_collections import WaitingCollections
from evitrail_workers.streams.worker_connection import RedisClock, check_lanes

log = logging.getLogger(__name__)

# A bulk load, and the counting of traces, give way to queries.
_NICENESS = {"ingest": 10, "collector": 3}
_STORE_PATIENCE_SECONDS = 30
_BESIDE_SECONDS = 10
_STORE_RETRY_SECONDS = 1.0
# A batch makes many objects and no cycles, so collecting at the default 700 only costs time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run_worker(
    config: Config, url: str, parts: Sequence[str], replicas: int = 1, *, perform: Perform
) -> None:
    """Redis must answer at the start. After a crash, others take over when the leases end.

    `replicas` is how many are expected on this host, until their heartbeats tell. An ingest worker
    answers clients' calls with `perform`.
    """
    os.nice(min(_NICENESS.get(part, 0) for part in parts))
    with ExitStack() as cleanup:
        workers = []
        for part in parts:
            resources = cleanup.enter_context(closing(open_resources(config)))
            resources.neighbours = replicas
            consumer = _consumer(part, config, resources, cleanup)
            workers.append(LaneThreads(url, consumer, resources))
        lanes = check_lanes(url, config.topology)
        for worker in workers:
            cleanup.callback(worker.close)
            worker.open(lanes)
        _drain_on_signal(workers)
        if entry := liveness.stuck_entry():
            workers[0].give_up_stuck(entry)
        for worker in workers:
            _warm(worker.first, config, worker.resources, cleanup)
        return_freed_memory()
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        for worker in workers:
            worker.announce_ready()
        liveness.announce_ready()
        _serve(workers, [work for worker in workers for work in _beside(worker, config, perform)])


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
    chain = Chain(part, topology, partial(worker_stage, resources=resources))
    return kind(part, topology, clock, worker_stage(part, resources), chain)


def _beside(worker: LaneThreads, config: Config, perform: Perform) -> list[Callable[[], None]]:
    """What some workers do on other threads, until their consumer stops."""
    consumer = worker.first
    if isinstance(consumer, SupplementConsumer):
        return [partial(consumer.follow_store, worker.beat_now)]
    if isinstance(consumer, DocumentConsumer):
        return [
            partial(worker.serve, WaitingCollections(consumer)),
            partial(worker.serve, FeedbackConsumer(consumer, config, worker.resources)),
            partial(_serve_calls, worker, CallConsumer(consumer, perform)),
        ]
    return []


def _serve(workers: list[LaneThreads], beside: list[Callable[[], None]]) -> None:
    """A lone worker in a lone lane runs its stage on the main thread."""
    main, *others = (partial(worker.serve, worker.first) for worker in workers)
    consumers = [start_consuming(serve) for serve in others]
    helpers = [threading.Thread(target=work, name="beside", daemon=True) for work in beside]
    for thread in helpers:
        thread.start()
    main()
    for thread in consumers:
        thread.join()
    for thread in helpers:
        thread.join(_BESIDE_SECONDS)


def _serve_calls(worker: LaneThreads, consumer: CallConsumer) -> None:
    worker.serve(consumer)
    consumer.drain()


def _drain_on_signal(workers: list[LaneThreads]) -> None:
    def stop(*_: object) -> None:
        was_stopping = workers[0].first.is_stopping
        for worker in workers:
            worker.stop()
        if not workers[0].is_ready and not was_stopping:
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
