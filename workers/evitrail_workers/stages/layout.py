"""How evidence is printed and what that costs. Selection and assembly count with the same code."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from string import Template
from typing import Any

from evitrail.results import Evidence
from evitrail.settings import Assembly
from evitrail_workers.models import Tokens
from evitrail_workers.text.prompts import defused

_SEPARATOR = "\n\n"
_LABEL_CHARACTERS = 300
# A bracketed number that leads a line, after any marks or invisible characters.
_CITATION_AT_LINE_START = re.compile(
    r"((?:^|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])[^\w\n\[]{0,20})\[(\s*\d+\s*)\]"
)
_CITATION = re.compile(r"\[(\s*\d+\s*)\]")
_PROBES = ("One plain sentence.", "x = f(y);\n}", "(42) “quoted” 文字", "A")


class Layout:
    def __init__(self, settings: Assembly, tokens: Tokens) -> None:
        self._template, self._tag = Template(settings.template), settings.tag
        self._tokens: Any = tokens

    def window(self, evidence: Sequence[Evidence]) -> str:
        return _SEPARATOR.join(
            self._framed(self._header(item), self._safe(item.text)) for item in evidence
        )

    def text_tokens(self, text: str, known: int = 0) -> int:
        """`known` is the text's count as stored, which holds unless the text has to be defused."""
        safe = self._safe(text)
        return known if known and safe == text else self._tokens.count(safe)

    def cost(self, item: Evidence) -> int:
        """The tokens of one block and the separator after it."""
        frame = self._framed(self._header(item), "A") + _SEPARATOR
        return (
            _count(self._tokens, frame + "[")
            - _count(self._tokens, "A")
            - _count(self._tokens, "[")
            + item.tokens
        )

    def separator_tokens(self) -> int:
        joined = _count(self._tokens, f"</{self._tag}>{_SEPARATOR}[")
        return joined - _count(self._tokens, f"</{self._tag}>") - _count(self._tokens, "[")

    def total(self, evidence: Sequence[Evidence]) -> int:
        """Adds up the blocks where that is exact, as tokenising a whole window is slow."""
        if not evidence:
            return 0
        if _adds_up(self._tokens) and all(item.tokens for item in evidence):
            return sum(map(self.cost, evidence)) - self.separator_tokens()
        return self._tokens.count(self.window(evidence))

    def _framed(self, header: str, text: str) -> str:
        return f"{header}\n<{self._tag}>\n{text}\n</{self._tag}>"

    def _safe(self, text: str) -> str:
        """Passage text can't start a citation of its own, or close its tag."""
        text = defused(text, self._tag)
        return _CITATION_AT_LINE_START.sub(r"\1(\2)", text) if "[" in text else text

    def _header(self, item: Evidence) -> str:
        title = " › ".join(dict.fromkeys(filter(None, (item.title, *item.headings))))
        source = self._label(item.source or item.doc_id)
        page, date = f"page {item.page}" if item.page else "", (item.timestamp or "")[:10]
        header = self._template.substitute(
            citation=item.citation,
            title=self._label(title),
            source=source,
            page=page,
            date=date,
            details=f"({', '.join(filter(None, (source, page, date)))})",
        )
        return " ".join(header.split())

    def _label(self, text: str) -> str:
        return _CITATION.sub(r"(\1)", defused(text[:_LABEL_CHARACTERS], self._tag))


def ends_first(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Models read the ends of a window best, so the weakest evidence goes in the middle."""
    return [*evidence[::2], *reversed(evidence[1::2])]


def arranged(evidence: Sequence[Evidence], settings: Assembly) -> list[Evidence]:
    return ends_first(evidence) if settings.order == "ends" else list(evidence)


@lru_cache(maxsize=4096)
def _count(tokens: Tokens, text: str) -> int:
    return tokens.count(text)


@cache
def _adds_up(tokens: Tokens) -> bool:
    """Whether a line break always ends a token, as it does for WordPiece and byte-level BPE."""
    frames = {tokens.count(f"<a>\n{probe}\n</a>") - tokens.count(probe) for probe in _PROBES}
    return len(frames) == 1
