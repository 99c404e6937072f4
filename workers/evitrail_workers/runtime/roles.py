"""What a worker is for. The worker around a role keeps its lease, retries and reconnects."""

import threading
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from evitrail.envelope import Envelope
from evitrail.errors import EvitrailError
from evitrail.streams import DeadLetter
from evitrail_workers.pipeline import routing
from evitrail_workers.pipeline.running import Clock, Ending, after_error, run_stage
from evitrail_workers.runtime.dispatch import Dispatch
from evitrail_workers.runtime.load import Load
from evitrail_workers.runtime.moves import Entry, Move
from evitrail_workers.runtime.parcel import Parcel
from evitrail_workers.stages.stage import Stage


class Context(Struct):
    """What a worker lends to its role."""

    dispatch: Dispatch
    load: Load
    clock: Clock
    stopping: threading.Event


class Role:
    def __init__(self, part: str) -> None:
        self.part = part

    def warm(self) -> None:
        """Loads models and indexes. The worker is ready once this returns."""

    def batch_limit(self) -> int | None:
        return None

    def handle(self, entries: Sequence[Entry], context: Context) -> list[Move]:
        """One move per entry. If this raises, each entry is tried alone."""
        raise NotImplementedError

    def give_up(self, entry: Entry, error: str, context: Context) -> Move:
        """Ends an entry that failed every attempt."""
        raise NotImplementedError

    def dead_letter(self, entry: Entry, error: str, **extra: bytes) -> DeadLetter:
        fields = {name.decode(errors="replace"): value for name, value in entry.fields.items()}
        return DeadLetter(self.part, error, entry.id, entry.stream, extra | fields)


class StageRole(Role):
    def __init__(self, part: str, stage: Stage) -> None:
        super().__init__(part)
        self._stage = stage

    def warm(self) -> None:
        self._stage.warm()

    def batch_limit(self) -> int | None:
        return self._stage.batch_limit()

    def handle(self, entries: Sequence[Entry], context: Context) -> list[Move]:
        parcels = [
            Parcel.opened(entry, context.dispatch.keys, self._stage.reads) for entry in entries
        ]
        return self.run(parcels, context)

    def give_up(self, entry: Entry, error: str, context: Context) -> Move:
        try:
            parcel = Parcel.opened(entry, context.dispatch.keys, ())
        except (KeyError, msgspec.MsgspecError, EvitrailError):
            return Move(entry=entry, dead=self.dead_letter(entry, error))
        return context.dispatch.buried(self.part, parcel, Ending("failed", f"{self.part}: {error}"))

    def run(self, parcels: Sequence[Parcel], context: Context) -> list[Move]:
        """Expired work is not computed."""
        now, moves, timely = context.clock(), [], []
        for parcel in parcels:
            if now > routing.due_at(self.part, parcel.envelope.request):
                moves.append(context.dispatch.late(self.part, parcel))
            else:
                timely.append(parcel)
        outputs = self._outputs(timely, context.clock) if timely else []
        return moves + [
            context.dispatch.move(self.part, *pair) for pair in zip(timely, outputs, strict=True)
        ]

    def _outputs(self, parcels: Sequence[Parcel], clock: Clock) -> Sequence[Envelope | Ending]:
        envelopes, ready_at = (
            [parcel.envelope for parcel in parcels],
            [parcel.entry.added_at for parcel in parcels],
        )
        try:
            return run_stage(self._stage, self.part, envelopes, ready_at, clock)
        except EvitrailError as error:
            if len(parcels) == 1:
                return [after_error(self.part, envelopes[0], error)]
            return [output for parcel in parcels for output in self._outputs([parcel], clock)]
