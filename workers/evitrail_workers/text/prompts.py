"""Puts users' text between tags that it can't close."""

import re


def defused(text: str, *tags: str) -> str:
    """The text with any tag of these names made harmless. Everything else stays verbatim."""
    if "<" not in text:
        return text
    return re.sub(rf"<(?=[\s/]*(?:{'|'.join(tags)})(?![\w-]))", "&lt;", text, flags=re.IGNORECASE)


def quoted(**parts: str) -> str:
    return "\n".join(f"<{tag}>\n{defused(text, *parts)}\n</{tag}>" for tag, text in parts.items())
