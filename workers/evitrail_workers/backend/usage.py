"""What the request log and feedback teach: the corpus's gaps, and a draft of labels."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Unpack

from evitrail.errors import InvalidInput
from evitrail.overrides import unknown
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.lookups import Conditions, Count
from evitrail_workers.diagnosis.drafts.draft import SOURCES, Draft, Drafted
from evitrail_workers.diagnosis.drafts.from_llm import add_written_questions
from evitrail_workers.diagnosis.drafts.from_use import add_feedback, add_logged
from evitrail_workers.diagnosis.drafts.quotes import Quoter
from evitrail_workers.diagnosis.gaps.finder import GapFinder
from evitrail_workers.diagnosis.gaps.report import GapReport
from evitrail_workers.diagnosis.gaps.unanswered import Triage
from evitrail_workers.diagnosis.logged_questions import Marks, distinct
from evitrail_workers.ingest.sync.report import Observer
from evitrail_workers.models import Embedder, load_llm
from evitrail_workers.stages.factory import open_resources
from evitrail_workers.store.feedback import list_marks
from evitrail_workers.store.samples import restricting_tags

# The newest that are read by default.
_REQUESTS = 5_000


def gaps(
    backend: Backend,
    *,
    limit: Count = _REQUESTS,
    shown: Count = 10,
    observer: Observer | None = None,
    **conditions: Unpack[Conditions],
) -> GapReport:
    """Reads the newest `limit` requests that meet the conditions of `Backend.requests`."""
    questions = distinct(backend.requests(**conditions), limit)
    backend.open()
    triage = Triage(questions, Marks(list_marks(backend.store)))
    triage.ask_again(backend.send, observer or Observer())
    finder = GapFinder(triage, backend.send, restricting_tags(backend.store))
    requests = sum(len(question.requests) for question in questions)
    return finder.report(_embedder(backend), requests, shown)


def labels(
    backend: Backend,
    *,
    sources: Sequence[str] = (),
    limit: Count = 100,
    principals: Sequence[str] = (),
    seed: int = 0,
    observer: Observer | None = None,
) -> Drafted:
    """Up to `limit` labels from each source. The LLM sees only what `principals` may read."""
    observer = observer or Observer()
    backend.require_store()
    models = backend.config.topology.models
    for source in set(sources) - set(SOURCES):
        raise unknown("source", source, SOURCES)
    llm = load_llm(models if models.llm else backend.topology.models)
    if "llm" in sources and llm is None:
        raise InvalidInput("writing questions needs an LLM: set models.llm and models.llm_endpoint")
    sources = sources or SOURCES
    draft = Draft(limit)
    quoter = Quoter(backend.store, _embedder(backend))
    questions = distinct(backend.requests(), _REQUESTS)
    marks = Marks(list_marks(backend.store))
    if "feedback" in sources:
        add_feedback(draft, marks, questions, quoter)
    if "log" in sources and questions:
        backend.open()
        add_logged(draft, questions, marks, backend.send, quoter, observer)
    if "llm" in sources and llm is not None:
        add_written_questions(draft, llm, backend.store, list(principals), seed, observer)
    return Drafted(draft.labels, draft.counts, draft.dropped)


def _embedder(backend: Backend) -> Embedder:
    """The one that made the store's vectors."""
    config = replace(backend.config, topology=backend.topology)
    with closing(open_resources(config)) as resources:
        return resources.query_embedder(resources.store.state().generation)
