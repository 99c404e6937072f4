"""The queries stream's role: it checks and admits each event, then runs understanding on it."""

import hashlib
from collections.abc import Sequence

import msgspec

from evitrail import limits, wire
from evitrail.errors import InvalidInput
from evitrail.queries import parse_query
from evitrail.streams import RESULT_LIFETIME_MS
from evitrail_workers.pipeline import outcome
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.running import Ending
from evitrail_workers.runtime.moves import Entry, Move
from evitrail_workers.runtime.parcel import Parcel
from evitrail_workers.runtime.roles import Context, StageRole
from evitrail_workers.stages.stage import Stage

# A Python client resends only until just after the deadline.
_CLIENT_RESEND_MS = 2_000


class EntranceRole(StageRole):
    def __init__(self, stage: Stage, admission: Admission) -> None:
        super().__init__("understanding", stage)
        self._admission = admission

    def handle(self, entries: Sequence[Entry], context: Context) -> list[Move]:
        moves, admitted, now = [], [], context.clock()
        for entry in entries:
            try:
                parcel = self._admit(entry)
            except InvalidInput as error:
                moves.append(self._refuse(entry, Ending("rejected", str(error)), now))
                continue
            request = parcel.envelope.request
            if now < request.deadline_at and (retry_ms := context.load.refusal_ms(request, now)):
                busy = Ending(
                    "rejected", "overloaded: it could not be answered by its deadline", retry_ms
                )
                moves.append(context.dispatch.move(self.part, parcel, busy))
            else:
                admitted.append(parcel)
        return moves + self.run(admitted, context)

    def give_up(self, entry: Entry, error: str, context: Context) -> Move:
        move = self._refuse(entry, Ending("failed", f"{self.part}: {error}"), context.clock())
        move.dead = self.dead_letter(entry, error)
        return move

    def _admit(self, entry: Entry) -> Parcel:
        if b"data" not in entry.fields:
            raise InvalidInput("the entry has no field named 'data'")
        data, tag = entry.fields[b"data"], entry.text(b"tag")
        query = parse_query(wire.decode_event(data, limits.QUERY_EVENT_BYTES))
        reply_to = entry.text(b"reply_to") or query.reply_to or query.id
        if reply_to is None:
            raise InvalidInput(
                "a query needs an 'id' or a 'reply_to', or its result has nowhere to go"
            )
        # Only an event with an id can be told from a new one with the same words.
        identity = wire.encode((data, reply_to, tag, None if query.id else entry.id))
        envelope = self._admission.admit(
            query,
            hashlib.blake2b(identity, digest_size=16).hexdigest(),
            entry.added_at,
            reply_to=reply_to,
            encoding=wire.encoding_of(data),
            tag=tag or "",
            repeat_ms=query.deadline_ms + _CLIENT_RESEND_MS if tag else RESULT_LIFETIME_MS,
        )
        return Parcel.admitted(entry, envelope)

    def _refuse(self, entry: Entry, ending: Ending, now: float) -> Move:
        data = entry.fields.get(b"data", b"")
        address = wire.Address.of(data)
        result = outcome.refusal(address.id or entry.id, ending)
        reply_to = entry.text(b"reply_to") or address.reply_to or address.id
        shortened = entry._replace(
            fields=entry.fields | {b"data": data[: limits.QUERY_EVENT_BYTES + 1]}
        )
        return Move(
            entry=entry,
            reply_to=reply_to,
            tag=entry.text(b"tag"),
            payload=wire.encode(result, wire.encoding_of(data)),
            traces=[
                msgspec.json.encode(
                    outcome.result_entry(entry.id, None, result, entry.added_at, now)
                )
            ],
            dead=None if reply_to else self.dead_letter(shortened, ending.error),
        )
