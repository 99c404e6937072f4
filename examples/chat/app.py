"""A chat in the terminal that cites its sources, and learns from thumbs up and down.

    EVITRAIL_URL=http://127.0.0.1:8400 EVITRAIL_KEY=… python app.py

Ask a question, then type + or - to say whether the answer helped. With LLM_URL and LLM_MODEL (and
LLM_KEY), an OpenAI-compatible model writes the answer. Without, the best passage is quoted.
"""

import os
import sys

import httpx2

from evitrail import Client, EvitrailError, Result, feedback_from_answer

INSTRUCTIONS = "Answer from the sources alone, and cite them as [1]. Sources:\n\n"
REMEMBERED_TURNS = 6


def write_answer(question: str, history: list[dict[str, str]], result: Result) -> str:
    if "LLM_URL" not in os.environ:
        best = result.evidence[0]
        return f"{best.text.strip()} [{best.citation}]"
    system = {"role": "system", "content": INSTRUCTIONS + result.window}
    messages = [system, *history, {"role": "user", "content": question}]
    response = httpx2.post(
        f"{os.environ['LLM_URL']}/chat/completions",
        headers={"Authorization": f"Bearer {os.environ.get('LLM_KEY', 'none')}"},
        json={"model": os.environ["LLM_MODEL"], "messages": messages},
        timeout=120,
    )
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


class Chat:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.history: list[dict[str, str]] = []
        self.last: tuple[str, Result] | None = None

    def ask(self, question: str) -> str:
        self.last = None
        # With the history, "and on Sundays?" is searched together with what came before.
        history = self.history[-REMEMBERED_TURNS:]
        result = self.client.ask(question, history=history, deadline_ms=30_000)
        if result.error:
            return f"Search failed: {result.error}"
        if not result.evidence:
            return "The documents don't say."
        answer = write_answer(question, history, result)
        self.history += [{"role": "user", "content": question}]
        self.history += [{"role": "assistant", "content": answer}]
        self.last = answer, result
        sources = [f"  [{item.citation}] {item.link or item.doc_id}" for item in result.evidence]
        doubt = ["(The documents may not answer this.)"] if result.support == "weak" else []
        return "\n".join([answer, *doubt, *sources])

    def rate(self, useful: bool) -> str:
        if self.last is None:
            return "There is no answer to rate."
        receipts = self.client.feedback(feedback_from_answer(*self.last, useful=useful))
        return f"Noted, for {len(receipts)} of the sources."


if __name__ == "__main__":
    try:
        with Client() as client:
            chat = Chat(client)
            for line in filter(None, map(str.strip, sys.stdin)):
                print(chat.rate(line == "+") if line in ("+", "-") else chat.ask(line), flush=True)
    except EvitrailError as error:
        sys.exit(str(error))
