"""Each retriever inside its real framework."""

import asyncio
import random
from importlib import import_module

import pytest

from evitrail import Client, InvalidInput
from evitrail.frameworks import collect_results
from tests.interfaces.serving import DOCUMENTS, SETTINGS, secret_of
from tests.support.commands import ROOT

HAYSTACK_MODULE = "evitrail.frameworks.haystack"
NOT_PAYROLL = {"set": {"$ne": "payroll"}}


@pytest.fixture
def client(embedded):
    trail = embedded(SETTINGS)
    trail.ingest(DOCUMENTS)
    return trail


def test_langchain(client):
    from langchain_core.prompts import PromptTemplate
    from langchain_core.tools import create_retriever_tool

    from evitrail.frameworks.langchain import EvitrailRetriever

    retriever = EvitrailRetriever(client=client, principals=["staff"], filter=NOT_PAYROLL, k=1)
    chain = {
        "found": retriever | (lambda found: found[0].page_content)
    } | PromptTemplate.from_template("Use: {found}")
    assert chain.invoke("canteen").text == "Use: canteen opens at noon"
    assert (
        create_retriever_tool(retriever, "search", "Search").invoke("canteen")
        == "canteen opens at noon"
    )
    [document] = asyncio.run(retriever.ainvoke("rota", filter={"year": 2026}, k=5))
    assert (document.id, document.metadata["set"]) == ("manuals/lathe#0", "manuals")
    with pytest.raises(InvalidInput, match="blank"):
        retriever.invoke(" ")
    with pytest.raises(ValueError, match="filters"):
        EvitrailRetriever(client=client, filters=NOT_PAYROLL)


def test_llamaindex(client):
    from llama_index.core.llms import MockLLM
    from llama_index.core.query_engine import RetrieverQueryEngine

    from evitrail.frameworks.llamaindex import EvitrailRetriever

    retriever = EvitrailRetriever(client, principals=["staff"], top_k=1)
    # This model echoes its prompt.
    response = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("canteen")
    assert "canteen opens at noon" in str(response) and "staff" not in str(response)
    [found] = asyncio.run(retriever.aretrieve("canteen"))
    assert (found.node.ref_doc_id, found.metadata["acl"]) == ("p", ["staff"])
    assert 0.5 < found.score < 1


def test_haystack_on_streams(on_streams, monkeypatch):
    from haystack import Pipeline
    from haystack.components.builders import PromptBuilder

    from evitrail.frameworks.haystack import EvitrailRetriever

    pipeline = Pipeline()
    monkeypatch.setenv("EVITRAIL_REDIS_URL", on_streams.redis.url)
    with Client() as client:
        retriever = EvitrailRetriever(client, filter={"set": "manuals"}, deadline_ms=60_000)
        pipeline.add_component("retriever", retriever)
        template = "{% for d in documents %}{{ d.meta.doc_id }};{% endfor %}"
        pipeline.add_component("prompt", PromptBuilder(template, required_variables="*"))
        pipeline.connect("retriever.documents", "prompt.documents")
        old = {"field": "meta.year", "operator": "<", "value": 2025}
        inputs = {"query": "rota", "filters": {"operator": "NOT", "conditions": [old]}}
        assert pipeline.run(inputs) == {"prompt": {"prompt": "manuals/lathe;"}}
        with pytest.raises(InvalidInput, match="not a Haystack filter"):
            retriever.run("rota", filters={"year": 2026})
        with pytest.raises(InvalidInput, match="only narrow"):
            EvitrailRetriever(client, principals=[]).run("canteen", principals=["board"])
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=[HAYSTACK_MODULE])
    assert loaded.run(inputs) == {"prompt": {"prompt": "manuals/lathe;"}}


def where(field, operator, value):
    return {"field": field, "operator": operator, "value": value}


def test_llamaindex_fusion_adds_up_a_passages_votes(client):
    from llama_index.core.llms import MockLLM
    from llama_index.core.retrievers import QueryFusionRetriever

    from evitrail.frameworks.llamaindex import EvitrailRetriever

    # The model echoes its prompt, so these lines become the further queries.
    fusion = QueryFusionRetriever(
        [EvitrailRetriever(client, top_k=1)],
        llm=MockLLM(),
        query_gen_prompt="lathe oiling\nthe lathe",
        num_queries=3,
        mode="reciprocal_rerank",
        similarity_top_k=10,
    )
    with collect_results() as results:
        found = fusion.retrieve("drill bits")
    assert len(results) == 3
    assert [(each.node.ref_doc_id, each.score) for each in found] == [
        ("manuals/lathe", 2 / 60),
        ("manuals/drill", 1 / 60),
    ]


def multi_query(client):
    from langchain_classic.retrievers import MultiQueryRetriever
    from langchain_core.language_models import FakeListLLM

    from evitrail.frameworks.langchain import EvitrailRetriever

    llm = FakeListLLM(responses=["lathe rota\ndrill rota"])
    retriever = EvitrailRetriever(client=client, filter={"set": "manuals"})
    return MultiQueryRetriever.from_llm(retriever, llm, include_original=True)


def test_langchain_merges_a_passage_that_several_queries_found_at_other_ranks(client):
    documents = multi_query(client).invoke("rota")
    assert sorted(each.id for each in documents) == ["manuals/drill#0", "manuals/lathe#0"]


def test_each_caller_collects_its_own_results_with_request_ids_and_citations(client, cli):
    retriever = multi_query(client)

    async def ask(text):
        with collect_results() as results:
            await retriever.ainvoke(text)
        return results

    async def ask_both():
        return await asyncio.gather(ask("oiling"), ask("bits"))

    with collect_results() as every:
        first, second = asyncio.run(ask_both())
    retriever.invoke("after the block")
    assert [len(first), len(second), len({result.id for result in every})] == [3, 3, 6]
    # The three queries run side by side, and finish in any order.
    citations = sorted([item.citation for item in result.evidence] for result in first)
    assert citations == [[1], [1, 2], [1, 2]]
    client.close()
    verdict = cli.json("why", first[0].evidence[0].doc_id, "--request", first[0].id)["verdict"]
    assert verdict == "found"


def test_a_bad_field_is_refused_when_the_retriever_is_built(client):
    from evitrail.frameworks import haystack, llamaindex

    with pytest.raises(InvalidInput, match="similarity_top_k"):
        llamaindex.EvitrailRetriever(client, similarity_top_k=2)
    with pytest.raises(InvalidInput, match="filter_policy"):
        haystack.EvitrailRetriever(client, filter_policy="replace")
    with pytest.raises(InvalidInput, match="not a Haystack filter"):
        haystack.EvitrailRetriever(client, filters={"year": 2026})
    with pytest.raises(InvalidInput, match=r"use meta\.doc_id"):
        haystack.EvitrailRetriever(client, filters=where("id", ">", "manuals"))


def test_a_haystack_run_narrows_the_constructors_filters_and_joins_by_id(client):
    from haystack.components.joiners import DocumentJoiner

    from evitrail.frameworks.haystack import EvitrailRetriever

    retriever = EvitrailRetriever(client, filters=where("meta.set", "==", "manuals"))
    both = retriever.run("rota")["documents"]
    [recent] = retriever.run("rota", filters=where("meta.year", ">", 2025))["documents"]
    assert (recent.id, recent.meta["citation"]) == ("manuals/lathe#0", 1)
    assert recent.meta["request_id"] != both[0].meta["request_id"]
    joined = DocumentJoiner("reciprocal_rank_fusion").run([both, [recent]])["documents"]
    assert [each.id for each in joined] == ["manuals/lathe#0", "manuals/drill#0"]


def random_filter(draw, ids, depth=2):
    if depth and draw.random() < 0.7:
        conditions = [random_filter(draw, ids, depth - 1) for _ in range(draw.randint(1, 2))]
        return {"operator": draw.choice(["AND", "OR", "NOT"]), "conditions": conditions}
    return draw.choice(
        [
            where("id", draw.choice(["==", "!="]), draw.choice(ids)),
            where("id", draw.choice(["in", "not in"]), draw.sample(ids, 3)),
            where("meta.year", draw.choice(["==", ">", "<="]), 2021),
        ]
    )


def test_filters_on_returned_ids_keep_what_haystack_itself_would(embedded):
    from haystack.utils.filters import document_matches_filter

    from evitrail.frameworks.haystack import EvitrailRetriever

    trail = embedded(SETTINGS | {"selection.drop_duplicates": False})
    # Chunks under different headings are never joined.
    trail.ingest(
        {
            "id": f"rota#{year}.md",
            "year": year,
            "text": "".join(
                f"# {tool}\n\n" + f"The rota of {tool} in {year}. " * 20 + "\n\n"
                for tool in ("lathes", "drills")
            ),
        }
        for year in (2020, 2021, 2022)
    )
    retriever = EvitrailRetriever(trail, budget_tokens=8_000, deadline_ms=60_000)
    every = retriever.run("rota")["documents"]
    ids = sorted(each.id for each in every)
    assert len(ids) == 6
    draw = random.Random(0)
    for _ in range(100):
        filters = random_filter(draw, ids)
        found = {each.id for each in retriever.run("rota", filters=filters)["documents"]}
        assert found == {each.id for each in every if document_matches_filter(filters, each)}
    others = retriever.run("rota", filters=where("id", "!=", "rota#2020.md"))["documents"]
    assert {each.meta["year"] for each in others} == {2021, 2022}


def test_a_joined_passage_answers_to_the_id_of_each_of_its_chunks(client):
    from evitrail.frameworks.haystack import EvitrailRetriever

    client.ingest([{"id": "saw", "chunks": ["saw blades are sharp", "saw guards stay on"]}])
    retriever = EvitrailRetriever(client)
    [found] = retriever.run("canteen", filters=where("id", "==", "saw#1"))["documents"]
    assert (found.id, found.meta["chunk_ids"]) == ("saw#1", ["saw#0", "saw#1"])


def test_a_saved_haystack_pipeline_keeps_its_filters_and_loads_as_the_manual_says(
    client, monkeypatch, redis_server
):
    from haystack import Pipeline

    from evitrail.frameworks.haystack import EvitrailRetriever

    monkeypatch.setenv("EVITRAIL_REDIS_URL", redis_server.url)
    stated = {"filters": where("meta.year", ">", 2025), "filter": {"type": "manual.v2"}, "top_k": 2}
    pipeline = Pipeline()
    pipeline.add_component("retriever", EvitrailRetriever(client, **stated))
    assert f'allowed_modules=["{HAYSTACK_MODULE}"]' in (ROOT / "docs/integrations.md").read_text()
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=[HAYSTACK_MODULE])
    assert loaded.get_component("retriever").to_dict()["init_parameters"] == stated


def passages(framework, client, count, **fields):
    """Each passage's text, score and metadata, and how the retriever prints and saves itself."""
    kind = import_module(f"evitrail.frameworks.{framework}").EvitrailRetriever
    if framework == "langchain":
        retriever = kind(client=client, k=count, with_score=True, **fields)
        found = [
            (d.page_content, d.metadata["score"], d.metadata) for d in retriever.invoke("rota")
        ]
        saved = retriever.to_json(), retriever.model_dump()
    elif framework == "llamaindex":
        retriever = kind(client, top_k=count, **fields)
        found = [(each.text, each.score, each.metadata) for each in retriever.retrieve("rota")]
        saved = None
    else:
        retriever = kind(client, top_k=count, **fields)
        found = [(d.content, d.score, d.meta) for d in retriever.run("rota")["documents"]]
        saved = retriever.to_dict()
    return found, f"{retriever!r} {retriever} {vars(retriever)} {vars(client)} {saved}"


@pytest.fixture(scope="module")
def rotas(in_process):
    """Far more text than a window holds, behind a key."""
    with Client(in_process.url, key=secret_of("operator"), collection="rotas") as client:
        client.ingest(
            {
                "id": f"rota-{week}",
                "source": f"https://kb/{week}",
                "text": "The rota. " + " ".join(f"shift{week}x{day}" for day in range(30)),
            }
            for week in range(25)
        )
        yield client


@pytest.mark.parametrize("framework", ["langchain", "llamaindex", "haystack"])
def test_k_passages_come_through_a_key_with_their_relevance(rotas, framework):
    assert len(rotas.ask("rota").evidence) < 20
    with collect_results() as results:
        found, shown = passages(framework, rotas, 20)
    assert [each[:2] for each in found] == [(e.text, e.relevance) for e in results[0].evidence]
    assert len(found) == 20
    assert all(metadata["link"].startswith("https://kb/") for _, _, metadata in found)
    assert secret_of("operator") not in shown
    assert len(passages(framework, rotas, 5_000)[0]) == 25
    within_budget, _ = passages(framework, rotas, 20, budget_tokens=500)
    assert 0 < sum(metadata["tokens"] for _, _, metadata in within_budget) <= 500


def test_haystack_still_gives_k_when_it_leaves_passages_out(rotas):
    from evitrail.frameworks.haystack import EvitrailRetriever

    retriever = EvitrailRetriever(rotas, top_k=10)
    first = [each.id for each in retriever.run("rota")["documents"]]
    rest = retriever.run("rota", filters=where("id", "not in", first))["documents"]
    assert len({each.id for each in rest} - set(first)) == 10


def test_a_saved_pipeline_keeps_its_collection_and_never_loads_without_a_key(
    rotas, in_process, monkeypatch
):
    from haystack import Pipeline

    from evitrail.frameworks.haystack import EvitrailRetriever

    pipeline = Pipeline()
    pipeline.add_component("retriever", EvitrailRetriever(rotas, top_k=1))
    saved = pipeline.dumps()
    assert secret_of("operator") not in saved
    monkeypatch.setenv("EVITRAIL_KEY", secret_of("operator"))
    with pytest.raises(Exception, match="set EVITRAIL_URL and EVITRAIL_KEY"):
        Pipeline.loads(saved, allowed_modules=[HAYSTACK_MODULE])
    monkeypatch.setenv("EVITRAIL_URL", in_process.url)
    loaded = Pipeline.loads(saved, allowed_modules=[HAYSTACK_MODULE])
    [found] = loaded.run({"query": "rota"})["retriever"]["documents"]
    assert found.id.startswith("rota-")


def test_the_import_paths_of_the_full_install(client, monkeypatch):
    from haystack import Pipeline

    from evitrail_workers.interfaces.frameworks import haystack, langchain, llamaindex

    assert langchain.EvitrailRetriever(client=client).invoke("lathe")
    assert llamaindex.EvitrailRetriever(client).retrieve("lathe")
    assert haystack.EvitrailRetriever(client).run("lathe")["documents"]
    component = {"type": f"{haystack.__name__}.EvitrailRetriever", "init_parameters": {"top_k": 2}}
    saved = {"components": {"retriever": component}, "connections": []}
    loaded = Pipeline.from_dict(saved, allowed_modules=[haystack.__name__])
    assert loaded.get_component("retriever").to_dict()["init_parameters"]["top_k"] == 2
