"""Which tables, views and macros some SQL uses, as DuckDB's own parser reads it."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import duckdb

EVERYTHING = "every table"  # used by a query that lists them; no word or operator is spelled so


def literal(value: str) -> str:
    """Binding a parameter would import numpy, and a view cannot hold one."""
    return "'" + value.replace("'", "''") + "'"


@lru_cache(maxsize=512)
def names_used(sql: str) -> list[str]:
    """In lower case. Aliases, columns and comments are not among them."""
    with _parser().cursor() as parser:
        try:
            names = [name for each in parser.extract_statements(sql) for name in _of_statement(parser, each)]
        except (duckdb.CatalogException, RecursionError):  # a pragma, or a tree too deep for Python
            names = _every_word(sql)
    return list(dict.fromkeys(name.lower() for name in names))


def _of_statement(parser: duckdb.DuckDBPyConnection, statement: duckdb.Statement) -> list[str]:
    """DuckDB gives the trees of queries alone. In a statement such as COPY, any word may be a table."""
    query = (
        _body(_tokens(statement.query)) if statement.type == duckdb.StatementType.CREATE else statement.query
    )
    tree = json.loads(parser.execute(f"select json_serialize_sql({literal(query)})").fetchall()[0][0])
    return _every_word(statement.query) if tree["error"] else list(_names_in(tree))


def _every_word(sql: str) -> list[str]:
    return [token.strip().strip("\"'") for token in _tokens(sql)]


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})


def _tokens(sql: str) -> list[str]:
    text = sql.encode()
    starts = [start for start, _ in duckdb.tokenize(sql)]
    return [text[start:end].decode() for start, end in pairwise([*starts, len(text)])]


def _body(tokens: list[str]) -> str:
    """Of `create ... as BODY`, as a query."""
    words = [token.strip().lower() for token in tokens]
    start = words.index("as") + 1 if "as" in words else 0
    if words[start] == "table":
        return "".join(tokens[start + 1 :])
    return ("select " if "macro" in words[:start] else "") + "".join(tokens[start:])


def _names_in(node: Any, argument: bool = False) -> Iterator[str]:
    """A table macro's `argument` may be a table, given as a word or as text."""
    if isinstance(node, dict):
        if node.get("show_type") == "SHOW_SPECIAL" or _is_about_tables(node):
            yield EVERYTHING
        yield from (node[key] for key in ("table_name", "function_name") if key in node)
        argument |= node.get("type") == "TABLE_FUNCTION"
        if argument and node.get("class") in ("COLUMN_REF", "CONSTANT"):
            yield from re.findall(r"\w+", json.dumps(node))
        node = list(node.values())
    if isinstance(node, list):
        for each in node:
            yield from _names_in(each, argument)


def _is_about_tables(node: dict[str, Any]) -> bool:
    return node.get("schema_name", "").lower() == "information_schema"
