"""The workers that a user's names stand for."""

from collections.abc import Sequence

from evitrail.errors import InvalidInput
from evitrail.overrides import unknown
from evitrail.topology import Topology

ALL_STAGES = "stages"


def expanded(topology: Topology, names: Sequence[str]) -> list[str]:
    """`stages` stands for every stage and shard whose pool has replicas."""
    parts = []
    for name in names:
        if name == ALL_STAGES and name not in topology.pools:
            stages = (stage for stage in topology.stage_names if topology.pool(stage).replicas)
            parts += [part for stage in stages for part in topology.parts(stage)]
        else:
            parts.append(name)
    return list(dict.fromkeys(parts))


def checked_parts(topology: Topology, names: Sequence[str]) -> list[str]:
    """Those that one process is to run."""
    known = [part for name in topology.pools for part in topology.parts(name)]
    parts = expanded(topology, names)
    for part in parts:
        if part in topology.pools and part not in known:
            raise InvalidInput(f"{part} has shards; name one of {', '.join(topology.parts(part))}")
        if part not in known:
            raise unknown("worker", part, [*known, ALL_STAGES])
    if not parts:
        raise InvalidInput("every stage has 0 replicas in the topology, so there is none to run")
    if "http" in parts and len(parts) > 1:
        raise InvalidInput("http needs a process of its own")
    return parts
