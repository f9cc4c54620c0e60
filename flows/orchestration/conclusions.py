"""What a flow found, for its page and for the terminal alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ..markup import markdown
lazy from ...queries.findings.run import Finding  # Dask's workers import this, and need no DuckDB


@dataclass(frozen=True)
class Conclusion:
    findings: Mapping[str, Finding] = field(default_factory=dict)  # by the name of what each is about
    headline: pl.DataFrame | None = None
    reports: Sequence[Path] = ()
    failures: Mapping[str, str] = field(default_factory=dict)  # by run, the reason


def as_markdown(findings: Mapping[str, Finding]) -> str:
    return "\n\n".join(block for name, finding in findings.items() for block in _blocks(name, finding))


def _blocks(name: str, finding: Finding) -> Iterator[str]:
    yield f"### {markdown.text(name)}"
    yield from map(markdown.text, finding.sentences)
    if finding.advice:
        advice, _, command = finding.advice.partition("\n")
        yield markdown.text(advice)
        if command:
            yield markdown.code(command)
    if finding.table is not None:
        yield markdown.table(finding.table)
    yield from map(markdown.text, finding.remarks)
