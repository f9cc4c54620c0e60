"""What a cell of a table, or a value in JSON, says: a document or a label."""

import reprlib
from typing import Any

import numpy as np

from .columns import NULL_ROW
from .records import Record, Text, Tokens

CONTENT_KEYS = ("content", "value", "text")
BETWEEN_MESSAGES = "\n\n"


def document(value: Any, source: str | None) -> Record:
    """Text, token ids or chat messages. Anything else is a ValueError."""
    if value is None:
        return NULL_ROW
    if isinstance(value, str):
        return Text(_whole(value), source)
    kinds = set(map(type, value)) if isinstance(value, list) else None
    if kinds in ({int}, set()):
        return Tokens(np.array(value, np.int64), np.array([len(value)]), [source])
    if kinds == {dict}:
        return conversation(value, source)
    raise ValueError(f"{reprlib.repr(value)} is neither text nor a list of token ids or of chat messages")


def conversation(messages: list[Any], source: str | None) -> Text:
    """What was said, without the roles: each model's template spells those in its own way."""
    said = [text for message in messages for text in _said(message)]
    if messages and not any(key in (message or ()) for message in messages for key in CONTENT_KEYS):
        raise ValueError(f"{reprlib.repr(messages[0])} is no chat message, as it has no 'content' or 'value'")
    return Text(_whole(BETWEEN_MESSAGES.join(said)), source)


def _said(content: Any) -> list[str]:
    """A message's content is text, or a list of parts. A tool call or an image says nothing."""
    if isinstance(content, dict):
        return _said(next((content[key] for key in CONTENT_KEYS if content.get(key)), None))
    if isinstance(content, list):
        return [text for part in content for text in _said(part)]
    return [content] if isinstance(content, str) else []


def label(value: Any) -> str | None:
    return None if value is None else _whole(str(value))


def _whole(text: str) -> str:
    text.encode()  # JSON can spell half a surrogate pair, which is no character
    return text
