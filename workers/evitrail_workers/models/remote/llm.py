"""Anthropic's Messages API and OpenAI-compatible chat."""

import time
from abc import ABC, abstractmethod

from msgspec import Struct

from evitrail.errors import InvalidInput, Unavailable
from evitrail.model_settings import Endpoint

from ..protocols import Llm
from ..tokens import well_formed
from .service import Service, check_api


class _Block(Struct):
    type: str
    text: str = ""


class _AnthropicReply(Struct):
    content: list[_Block]


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message


class _OpenAiReply(Struct):
    choices: list[_Choice]


class _Chat(ABC):
    route: str

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self._model = model
        self._service = Service(endpoint, "/v1", self.route)

    def complete(self, prompt: str, *, system: str, max_tokens: int, timeout_s: float) -> str:
        try:
            text = self._ask(well_formed(prompt), system, max_tokens, timeout_s)
        except InvalidInput as refusal:
            # The LLM is optional, so its callers treat every failure alike.
            raise Unavailable(str(refusal)) from None
        if not text:
            raise Unavailable(f"{self._service.name} replied with no text")
        return text

    @abstractmethod
    def _ask(self, prompt: str, system: str, max_tokens: int, timeout_s: float) -> str: ...


class _Anthropic(_Chat):
    route = "/messages"

    def _ask(self, prompt: str, system: str, max_tokens: int, timeout_s: float) -> str:
        request = {
            "model": self._model,
            "max_tokens": max_tokens,
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
        }
        reply = self._service.post(request, _AnthropicReply, timeout_s)
        return "".join(block.text for block in reply.content if block.type == "text")


class _OpenAi(_Chat):
    route = "/chat/completions"
    # Many compatible servers know only this name, and OpenAI's newer models refuse it.
    _limit_field = "max_tokens"

    def _ask(self, prompt: str, system: str, max_tokens: int, timeout_s: float) -> str:
        deadline, field = time.monotonic() + timeout_s, self._limit_field
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        request = {"model": self._model, "messages": messages, field: max_tokens}
        try:
            reply = self._service.post(request, _OpenAiReply, timeout_s)
        except InvalidInput as refusal:
            if field != "max_tokens" or "max_completion_tokens" not in str(refusal):
                raise
            self._limit_field = "max_completion_tokens"
            return self._ask(prompt, system, max_tokens, deadline - time.monotonic())
        return "".join(choice.message.content or "" for choice in reply.choices[:1])


def remote_llm(model: str, endpoint: Endpoint) -> Llm:
    check_api(endpoint, "llm_endpoint", ("anthropic", "openai"))
    return (_Anthropic if endpoint.api == "anthropic" else _OpenAi)(model, endpoint)
