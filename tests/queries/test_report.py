"""Reports in a real browser, offline."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
from support import small

from gramgap.flows import api
from gramgap.queries.report.page import Figure

HOSTILE = "</script><img src=x onerror=window.broken=1>"
STUDY = [
    *("Loss curves", "Distribution of exact frequencies", "The gap against exact r", "Points in each bin"),
    *(
        "Train and val loss against exact r",
        "One r through training",
        "The gap of rare contexts",
        "Injection RMS",
    ),
    *("An independent run's norms", "beside the control", "Val loss against the control"),
]


@contextmanager
def opened(path):
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert chromium, "These tests need Chromium or Chrome on the PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, trouble = browser.new_context(offline=True).new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        for figure in page.locator("figure").all():
            assert figure.locator("svg.marks .role-mark > path").count(), figure.locator("h3").inner_text()
        yield page
        assert not trouble and page.locator("img").count() == 0 and page.evaluate("window.broken") is None


def drawing(page, title):
    return page.locator("figure", has_text=title).first.locator("svg.marks").inner_html()


def test_a_study_is_drawn_whole_and_its_text_stays_text(store, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({f"{HOSTILE}{id}".replace(" ", "/"): id for id in range(32)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    rows = api.MarkovSource(32, 2, 3, documents=400, length=24).generate()
    lines = [
        json.dumps({"input_ids": row, "source": f"{HOSTILE}\x1b{i % 2}"})
        for i, row in enumerate(rows.tolist())
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    api.ingest("hostile", tmp_path / "rows.jsonl", tokenizer=tmp_path / "tokenizer.json")
    api.train_with_control(small(corpus="hostile", probe__trace=True), "a")
    api.audit("a")

    with opened(api.report("a", figures=tmp_path / "figures")) as page:
        text = page.inner_text("body")
        assert all(title in text for title in [*STUDY, "reliance only", "correlation", "biased downward"])
        assert HOSTILE.replace(" ", "/") in text and "outside the axis range" in text
        gap = api.headline("a").filter(bin="1")["gap"].item()
        assert float(re.search(r"the gap is (\S+) nats", text)[1].replace("−", "-")) == pytest.approx(
            gap, abs=0.006
        )

        before = drawing(page, "The gap against exact r")
        first, last = page.locator("#step option").all_inner_texts()
        page.select_option("#step", first)
        page.wait_for_selector(f"body[data-drawn='{first}']")
        assert drawing(page, "The gap against exact r") != before
        assert (
            page.locator(f"[data-step='{last}']:visible").count()
            == 0
            < page.locator(f"[data-step='{first}']:visible").count()
        )

        for title, act in {
            "One r through training": lambda: page.select_option("select[name=chosen]", "2"),
            "Loss curves": lambda: (
                page.locator("figure", has_text="Loss curves")
                .locator(".role-legend-label")
                .first.click(force=True)
            ),
        }.items():
            before = drawing(page, title)
            act()
            page.wait_for_timeout(300)
            assert drawing(page, title) != before

        page.locator("figure", has_text="the document's source").locator(
            ".mark-symbol.role-mark > path"
        ).first.hover(force=True)
        assert HOSTILE in page.inner_text("#vg-tooltip-element")
        pictures = sorted((tmp_path / "figures").iterdir())
        assert len(pictures) == 2 * page.locator("figure").count()
        assert {path.read_bytes()[:4] for path in pictures} == {b"\x89PNG", b"<svg"}


def test_a_comparison_says_how_its_runs_differ(store, monkeypatch):
    monkeypatch.setattr(
        Figure, "spec", lambda self, spec=Figure.spec: self.chart.to_dict() and spec(self)
    )  # validates
    api.train_with_control(small(), "a")
    api.train_with_control(small(train__epochs=1), "b")
    api.train(small(data__tokens=3000), "c")
    assert "These runs differ in their corpus" in api.report("a", "c").read_text()
    with opened(api.report("a", "b")) as page:
        page.click("text=Each run and its curves >> nth=-1")
        text = page.inner_text("body")
        assert "differ in their passes" in text and "differ in their corpus" not in text
        assert (
            "against train.epochs" in text
            and "Val loss against a" in text
            and "independent run's norms: b" in text
        )


def test_the_curriculum_shows_its_failures(store):
    changes = {"stage_steps": [120, 30, 150, 2, 2], "test_trials": 100, "dev_every": 1000, "dev_trials": 10}
    path = api.curriculum(api.configure_curriculum("tiny", changes), "ladder")
    stages = api.sql("from stages")
    assert stages["passed"][0] and not stages["passed"][-1]
    assert (stages[1:]["wiped_accuracy"] <= stages[1:]["chance"]).all()
    assert api.sql("select pathway, verdict from audits").rows() == [("state", "relied on")]
    ticks = api.sql(
        "select count(*), (select sum(length(answer) + 1) from trials where split = 'test' and not "
        "wiped) from losses"
    )
    assert len(set(ticks.row(0))) == 1
    assert api.sql("select wilson(95, 100, -1), wilson(95, 100, 1)").row(0) == pytest.approx(
        (0.8882, 0.9785), abs=1e-4
    )
    with opened(path) as page:
        text = page.inner_text("body")
        assert "It fails stage" in text and "no language ability" in text and "holds out renderings" in text
        assert page.locator(".film.failed svg").count() > 0
