"""The half of `matching.py` that needs tokengrams, and nothing else. It reads a job and answers, as JSON."""

import json
import sys
import time

from tokengrams import InMemoryIndex

LONGEST = 256


def longest_matches(index, tokens, places, floors):
    """A match is at most one longer than the one before it, so each target takes about two searches."""
    matches, length, last = [], 0, -1
    for place, floor in zip(places, floors, strict=True):
        length = min(length + 1 if place == last + 1 else LONGEST, place - floor, LONGEST)
        while length and not index.contains(tokens[place - length : place]):
            length -= 1
        matches.append(length)
        last = place
    return matches


if __name__ == "__main__":
    job, answers = json.load(sys.stdin), []
    started = time.perf_counter()
    index = InMemoryIndex.from_token_file(job["train"])
    building = time.perf_counter() - started
    for probe in job["probes"]:
        started = time.perf_counter()
        matches = longest_matches(index, job["val"], probe["places"], probe["floors"])
        answers.append({"matches": matches, "building": building, "searching": time.perf_counter() - started})
    print(json.dumps(answers))
