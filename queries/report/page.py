"""A report's content, in the order that it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..findings.run import Finding
from .figure import Figure, heading
from .parts import Excerpts, Film, Quotation, Table

MOST_LEADING = 4

Part = str | Figure | Table | Film | Excerpts | Quotation


@dataclass
class PageSection:
    title: str
    subject: str  # the run or sweep that it is of
    parts: list[Part]


@dataclass
class Page:
    title: str
    name: str  # as a file may be called
    labels: Mapping[str, str] = field(default_factory=dict)  # by run: what the user calls its series
    headed_by: Finding | None = None  # that of its language models, or else of its curricula
    findings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    sections: list[PageSection] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)  # those that the reader chooses from
    step: int | None = None  # the one that it opens at
    stamp: str = ""  # a caveat that every picture carries

    def add(self, title: str, subject: str, *parts: Part | None) -> None:
        if kept := [self._placed(part, subject) for part in parts if part]:
            self.sections.append(PageSection(title, subject, kept))

    def _placed(self, part: Part, subject: str) -> Part:
        if not isinstance(part, Figure):
            return part
        return replace(part, subject=part.subject or subject, step=self.step if part.by_step else part.step)

    @property
    def figures(self) -> list[Figure]:
        """The leading ones first."""
        leading, sections = self.arranged()
        return leading + [part for section in sections for part in section.parts if isinstance(part, Figure)]

    def arranged(self) -> tuple[list[Figure], list[PageSection]]:
        """The few figures that carry the finding, and the sections without them."""
        parts = [part for section in self.sections for part in section.parts]
        leading = [part for part in parts if isinstance(part, Figure) and part.leads][:MOST_LEADING]
        taken = set(map(id, leading))
        sections = [
            replace(section, parts=[part for part in section.parts if id(part) not in taken])
            for section in self.sections
        ]
        return leading, [section for section in sections if section.parts]

    def called(self, subject: str) -> str:
        return self.labels.get(subject, self.title if subject == self.name else subject)

    def chart(self, figure: Figure, width: int) -> Any:
        """With its title, run and step, so that it can stand alone."""
        facts = [self.called(figure.subject), *figure.choices, self.stamp]
        return figure.drawn(width).properties(title=heading(figure.title, facts, width))
