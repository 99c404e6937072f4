"""Each retriever inside its real framework."""

import asyncio

import pytest

from evitrail import Client, InvalidInput
from tests.interfaces.serving import DOCUMENTS, SETTINGS

NOT_PAYROLL = {"set": {"$ne": "payroll"}}


@pytest.fixture
def client(embedded):
    trail = embedded(SETTINGS)
    trail.ingest(DOCUMENTS)
    return trail


def test_langchain(client):
    from langchain_core.prompts import PromptTemplate
    from langchain_core.tools import create_retriever_tool

    from evitrail_workers.interfaces.frameworks.langchain import EvitrailRetriever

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

    from evitrail_workers.interfaces.frameworks.llamaindex import EvitrailRetriever

    retriever = EvitrailRetriever(client, principals=["staff"], top_k=1)
    # This model echoes its prompt.
    response = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("canteen")
    assert "canteen opens at noon" in str(response) and "staff" not in str(response)
    [found] = asyncio.run(retriever.aretrieve("canteen"))
    assert (found.node.ref_doc_id, found.score, found.metadata["acl"]) == ("p", 1, ["staff"])


def test_haystack_on_streams(on_streams, monkeypatch):
    from haystack import Pipeline
    from haystack.components.builders import PromptBuilder

    from evitrail_workers.interfaces.frameworks.haystack import EvitrailRetriever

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
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=["evitrail_workers.*"])
    assert loaded.run(inputs) == {"prompt": {"prompt": "manuals/lathe;"}}
