"""Builds one worker from the topology, and runs it."""

import os
import socket
from functools import cache

import uvloop

from evitrail.errors import InvalidInput
from evitrail.overrides import unknown
from evitrail.streams import Beat
from evitrail.topology import Topology, split_part
from evitrail_workers.app.config import Config
from evitrail_workers.app.parts import build_stage, check_recipe, open_resources
from evitrail_workers.corpus.resources import Resources
from evitrail_workers.ingest.ingestor import Ingestor
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.runtime.collector import Collector
from evitrail_workers.runtime.entrance import EntranceRole
from evitrail_workers.runtime.intake import IntakeRole
from evitrail_workers.runtime.roles import Role, StageRole
from evitrail_workers.runtime.worker import StreamWorker, Worker
from evitrail_workers.traces.log import TraceLog

# A bulk load gives way to queries.
_INGEST_NICENESS = 10


def run_worker(config: Config, url: str, part: str, replicas: int = 1) -> None:
    """`replicas` is how many are expected on this host, until their heartbeats tell."""
    check_part(config.topology, part)
    resources = open_resources(config)
    resources.neighbours = replicas
    if part == "ingest":
        os.nice(_INGEST_NICENESS)
    try:
        if split_part(part)[0] in ("lexical", "dense", "ingest"):
            check_recipe(config, resources)
        uvloop.run(_worker(config, url, part, resources).serve())
    finally:
        resources.close()


def check_part(topology: Topology, part: str) -> None:
    parts = [each for name in topology.pools for each in topology.parts(name)]
    if part in topology.pools and part not in parts:
        raise InvalidInput(f"{part} has shards; name one of {', '.join(topology.parts(part))}")
    if part not in parts:
        raise unknown("worker", part, parts)


def _worker(config: Config, url: str, part: str, resources: Resources) -> Worker:
    topology, host = config.topology, socket.gethostname()

    def describe(state: Beat, workers: dict[str, Beat]) -> None:
        state.store, state.revision = resources.opened_store_id, resources.index_revision
        if state.ready:
            resources.neighbours = max(
                1, sum((beat.part, beat.host) == (part, host) for beat in workers.values())
            )

    if part == "collector":
        return Collector(
            url, topology, cache(lambda: TraceLog(config.trace_url, topology.traces)), describe
        )
    return StreamWorker(url, topology, _role(part, resources), describe)


def _role(part: str, resources: Resources) -> Role:
    if part == "ingest":
        return IntakeRole(Ingestor(resources))
    stage = build_stage(part, resources)
    if part == "understanding":
        return EntranceRole(stage, Admission(resources.topology))
    return StageRole(part, stage)
