"""How a generation's chunks, terms and vectors are made. Queries must be made the same way."""

from msgspec import Struct, structs

from evitrail.model_settings import Endpoint, Models
from evitrail.topology import Topology

_MODEL_FIELDS = (
    "embedder",
    "query_prefix",
    "passage_prefix",
    "embedder_endpoint",
    "embedder_tokenizer",
)


class Recipe(Struct, frozen=True, kw_only=True):
    embedder: str
    query_prefix: str | None = None
    passage_prefix: str | None = None
    embedder_endpoint: Endpoint | None = None
    embedder_tokenizer: str | None = None
    language: str
    chunk_tokens: int
    chunk_overlap: float
    parent_tokens: int
    llm_context: bool = False

    @classmethod
    def of(cls, topology: Topology) -> "Recipe":
        return cls(
            **{
                name: getattr(topology.models if name in _MODEL_FIELDS else topology.corpus, name)
                for name in cls.__struct_fields__
            }
        )

    def models(self, base: Models) -> Models:
        """`base` with this recipe's embedder. An endpoint may move, so the topology's wins."""
        values = {name: getattr(self, name) for name in _MODEL_FIELDS}
        if base.embedder == self.embedder and base.embedder_endpoint:
            del values["embedder_endpoint"]
        return structs.replace(base, **values)

    @property
    def tokenizer(self) -> str:
        """The name of the tokenizer that counted this generation's chunks."""
        return self.models(Models()).tokenizer

    def settings(self) -> dict[str, object]:
        """The recipe under the topology's keys."""
        return {
            f"{'models' if name in _MODEL_FIELDS else 'corpus'}.{name}": getattr(self, name)
            for name in self.__struct_fields__
            if name != "embedder_endpoint"
        }
