"""The five kinds of report, as a reader uses them."""

import json
import re
from xml.etree import ElementTree

import pytest
import torch
from foreign.small_models import gpt2, llama
from reports.browser import choose, chromium, cut_off, legend, marks, opened, points, press, settle
from support import AWKWARD, SOURCE, small, small_toml
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from gramgap.flows import api
from gramgap.queries.report.theme import GREEN, RED
from gramgap.warehouse.ingestion.tokenising import train_bpe

HOSTILE = "</script><img src=x onerror=window.broken=1>"
KINDS = ["study", "audit", "sweep", "scored", "curriculum"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAMGAP_WAREHOUSE", str(folder / AWKWARD))
        api.synthetic_corpus("small", SOURCE)
        yield folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def study(folder):
    tokenizer = Tokenizer(models.WordLevel({f"{HOSTILE}{id}".replace(" ", "/"): id for id in range(32)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    rows = api.MarkovSource(32, 2, 3, documents=600, length=24).generate()
    lines = [
        json.dumps({"input_ids": row, "source": f"{HOSTILE}\x1b{i % 2}"})
        for i, row in enumerate(rows.tolist())
    ]
    (folder / "rows.jsonl").write_text("\n".join(lines))
    api.ingest("hostile", folder / "rows.jsonl", tokenizer=folder / "tokenizer.json")
    settings = small(corpus="hostile", probe__trace=True, matrices__d=True, matrices__c=True)
    api.run(settings, "a")
    return api.report("a", out=folder / "study.html")


@pytest.fixture(scope="module")
def audit(folder, study):
    api.audit("a", None, ["mean", "resample"])
    return api.report("a", labels={"a": HOSTILE})


@pytest.fixture(scope="module")
def sweep(folder):
    grid = '[grid]\n"tables.rows" = [16, 32, 64, 128, 256, 512]\n"data.tokens" = [3000, "none"]'
    settings = re.sub(r"tables.rows.*\n", "", small_toml())
    (folder / "grid.toml").write_text(f"{settings}\n{grid}")
    return api.sweep(api.read_sweep(folder / "grid.toml")).report


@pytest.fixture(scope="module")
def scored(folder):
    torch.manual_seed(0)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=train_bpe(["any text"], 256))
    for name, model, length in ("gpt", gpt2(), 16), ("llama", llama(), None):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
        api.score(folder / name, "small", name, length=length)
    return api.report("gpt", "llama")


@pytest.fixture(scope="module")
def curriculum(folder):
    changes = {"stage_steps": [120, 30, 150, 2, 2], "test_trials": 100, "dev_every": 100, "dev_trials": 10}
    return api.curriculum(api.configure_curriculum("tiny", changes), "ladder")


@pytest.fixture(scope="module", params=KINDS)
def report(request):
    return request.getfixturevalue(request.param)


def test_a_few_charts_lead_and_every_one_is_drawn(browser, report):
    with opened(browser, report, unfolded=False) as page:
        assert 3 <= page.locator("figure:visible").count() <= 4 < page.locator("figure").count()
        assert page.locator("table:visible").count() == 0
        assert all(marks(figure) for figure in page.locator("figure").all())
        press(page, page.locator("summary", has_text="Methods").first)
        assert "gramgap 0." in page.locator("blockquote:visible").inner_text()


def test_charts_fit_a_phone_and_a_sheet_of_paper(browser, report):
    with opened(browser, report, width=390) as page:
        widths = page.locator(".chart svg").evaluate_all(
            "all => all.map(svg => [svg.width.baseVal.value, svg.getBoundingClientRect().width])"
        )
        assert all(300 < shown <= 360 and shown > 0.9 * drawn for drawn, shown in widths)  # not shrunk
        assert not cut_off(page) and page.evaluate("document.documentElement.scrollWidth") == 390
    with opened(browser, report, unfolded=False) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        page.add_style_tag(content="html { width: 182mm }")  # A4 less its margins; a printer does not resize
        edges = page.locator(":is(.chart svg, table):visible").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().right)"
        )
        assert len(edges) > page.locator("figure").count() and max(edges) <= 182 / 25.4 * 96 + 1
        assert not cut_off(page)


def test_nothing_says_null(browser, report):
    with opened(browser, report) as page:
        page.evaluate("document.querySelectorAll('.show-numbers').forEach(button => button.click())")
        tooltips = page.locator(".role-mark > *").evaluate_all(
            "marks => marks.flatMap(mark => Object.values(mark.__data__.tooltip ?? {}))"
        )
        assert len(tooltips) > 100
        text = " ".join([page.locator("body").inner_text(), *tooltips])
        assert not re.findall(r".{,30}\b(?:null|None|NaN|undefined)\b", text)


def test_every_legend_picks_and_undoes_and_every_number_is_reached_by_keyboard(browser, report):
    with opened(browser, report) as page:
        assert page.locator(".role-legend").count() == 0  # so none is out of the keyboard's reach
        tried = 0
        for figure in page.locator("figure").all():
            press(page, figure.get_by_role("button", name="Numbers"))
            assert figure.locator(".numbers tbody tr").count() > 0
            if (entries := figure.locator(".legend button")).count() > 1:
                before = [mark.count('opacity="0.06"') for mark in marks(figure)]
                for is_picked in True, False:
                    press(page, entries.last)
                    dimmed = [mark.count('opacity="0.06"') for mark in marks(figure)]
                    assert (dimmed != before) == is_picked, figure.get_attribute("id")
                    assert entries.last.get_attribute("aria-pressed") == json.dumps(is_picked)
                tried += 1
        assert tried >= 2


def test_the_page_follows_dark_mode_but_prints_light(browser, report):
    def brightness(page, selector, property):
        colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{property}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    with opened(browser, report, color_scheme="dark") as page:
        label = ".role-axis-label text", "fill"
        assert brightness(page, "body", "backgroundColor") < 50 and brightness(page, *label) > 200
        page.emulate_media(media="print")
        assert brightness(page, "body", "backgroundColor") > 200 and brightness(page, *label) < 50


def test_a_users_text_stays_text(browser, audit):
    with opened(browser, audit) as page:
        assert page.inner_text("h1") == HOSTILE and HOSTILE in legend(page.locator("#gap-by-bin"))
        assert HOSTILE.replace(" ", "/") in page.inner_text("main")
        point = page.locator("#reliance-by-source .mark-symbol.role-mark > path").first
        point.evaluate("point => point.scrollIntoView({block: 'center'})")
        point.hover(force=True)
        assert HOSTILE in page.inner_text("#vg-tooltip-element")


def test_everything_follows_the_step_or_names_its_own(browser, study):
    deltas = dict(api.sql("select step, val_delta from versus_control where bin = 'all'", runs=["a"]).rows())
    first, last = deltas
    with opened(browser, study) as page:
        gap = re.search(r"the gap is (\S+) nats", page.inner_text("header"))[1]
        assert float(gap.replace("−", "-")) == pytest.approx(
            api.headline("a").filter(bin="1")["gap"][0], abs=0.006
        )
        choose(page, "#step", first)
        (total,) = [row for row in points(page.locator("#val-loss-against-control")) if row["bin"] == "all"]
        assert total["val_delta"] == pytest.approx(deltas[first], rel=1e-3) and not cut_off(page)
        assert f"Over all targets, at step {first}: " in page.inner_text("#val-loss-against-control")
        assert page.locator(f"[data-step='{last}']:visible").count() == 0

        for sentence in page.locator("header p").all_inner_texts():
            assert not re.search(r"nats|gap between|verbatim", sentence) or f"step {last}" in sentence
        headings = [
            each for each in page.locator(":is(h3, summary):visible").all_inner_texts() if "step" in each
        ]
        own = {each for each in headings if f"at step {first}" not in each}
        assert len(headings) >= 12 and all(f"at step {last}" in each for each in own)
        assert any("documents that gain and lose most" in each for each in own)


def test_a_chart_is_saved_by_keyboard_as_it_stands(browser, study):
    def saved(page, figure, format):
        with page.expect_download() as download:
            press(page, figure.get_by_role("button", name=f"Save {format}"))
        return download.value.suggested_filename, download.value.path().read_bytes()

    with opened(browser, study) as page:
        figure, pictures = page.locator("#gap-by-bin"), []
        for step in page.locator("#step option").all_inner_texts():
            choose(page, "#step", step)
            name, picture = saved(page, figure, "PNG")
            assert name == f"gap-by-bin_a_step-{step}.png" and picture.startswith(b"\x89PNG")
            texts = set(ElementTree.fromstring(saved(page, figure, "SVG")[1]).itertext())
            assert {"The gap by bin of r, beside the control", f"a, step {step}", "control"} <= texts
            pictures.append(picture)
        assert len(set(pictures)) == len(pictures) > 1


def test_menus_and_charts_agree_after_going_back(browser, study):
    with opened(browser, study) as page:
        first = page.locator("#step option").first.inner_text()
        choose(page, "#one-r-by-step select", 5)
        choose(page, "#step", first)
        assert {row["r"] for row in points(page.locator("#one-r-by-step"))} == {5} and not cut_off(page)
        page.goto("about:blank")
        page.go_back()
        settle(page)
        for figure, menu, column in (
            ("#one-r-by-step", "#one-r-by-step select", "r"),
            ("#gap-by-bin", "#step", "step"),
        ):
            assert {row[column] for row in points(page.locator(figure))} == {int(page.input_value(menu))}


def test_a_difference_has_a_colour_only_where_its_interval_says_so(browser, study):
    with opened(browser, study) as page:
        figure, bars = page.locator("#val-loss-against-control"), []
        for step in page.locator("#step option").all_inner_texts():
            choose(page, "#step", step)
            bars += points(figure)
        labels = figure.locator(".role-axis-label").first.locator("text").all_text_contents()
    assert [label.strip() for label in labels[-2:]] == ["", "all"]
    for bar in bars:
        low, high = bar["val_delta_low"], bar["val_delta_high"]
        assert (bar["fill"] == RED) == (low is not None and low > 0)
        assert (bar["fill"] == GREEN) == (low is not None and high < 0)
        assert low is not None or bar["fillOpacity"] < 0.5
    assert {"no interval", "lower"} <= {bar["side"] for bar in bars} and any(
        bar["fillOpacity"] == 1 for bar in bars
    )


def test_an_audits_headline_explains_itself(browser, audit):
    strengths = api.sql(
        "select pathway from audits where mode = 'mean' and pathway not like '%+%' order by abs(delta) desc",
        runs=["a"],
    )
    with opened(browser, audit) as page:
        headline = page.locator(".finding").last.inner_text()
        assert "reliance only" in page.inner_text("#reliance")
    assert re.findall(r"[:;] (\w+) \(", headline) == strengths["pathway"].to_list()
    assert "its mean over train text (mode mean)" in headline and "harmful that it is lower" in headline
    assert "C (fast-weight matrices written with the likely next tokens)" in headline


def test_each_run_of_a_sweep_is_told_apart(browser, sweep):
    with opened(browser, sweep) as page:
        curves = page.locator("#val-loss-of-runs")
        entries = legend(curves)
        assert len(set(entries.values())) == len(entries) == 14
        assert {"control, data.tokens = 3000", "control, data.tokens = none"} <= set(entries)
        assert len({(row["fill"], row["shape"]) for row in points(curves)}) == 14
        assert entries == legend(page.locator("#gap-by-bin-of-runs"))
        for figure in "#val-loss-by-setting-tables-rows", "#val-loss-by-setting-data-tokens":
            assert len({(row["value"], row["fill"]) for row in points(page.locator(figure))}) == 12
        assert "These runs differ in their corpus" in page.inner_text("header")


def test_a_sweep_is_drawn_again_by_its_name(folder, sweep):
    (folder / "grid.b.toml").write_text(f"seeds = [5]\n{small_toml()}")
    api.sweep(api.read_sweep(folder / "grid.b.toml"))
    members = {member.name for member in api.read_sweep(folder / "grid.toml").members}
    rows = api.charts("grid")["val-loss-by-setting-tables-rows"].data.values
    assert {row["run"] for row in rows} == members and len(members) == 12
    assert "<h1>grid.b</h1>" in api.report("grid.b").read_text()


def test_a_comparison_names_its_runs_and_how_they_differ(browser, folder, scored):
    with opened(browser, scored) as page:
        assert re.search("The lowest val loss is that of (gpt|llama):", page.inner_text("header"))
        assert "Val loss against gpt" in page.inner_text("main")
    api.train_with_control(small(), "two")
    api.train_with_control(small(train__epochs=1), "one")
    with opened(browser, api.report("two", "one")) as page:
        text = page.inner_text("body")
        assert "differ in their passes" in text and "differ in their corpus" not in text
        assert "against train.epochs" in text and "independent run's norms of one" in text


def test_the_curriculum_claims_only_what_passed(browser, curriculum):
    stages, run = api.sql("from stages"), api.sql("from runs where run = 'ladder'")
    assert stages["passed"][0] and not stages["passed"][-1]
    assert (stages[1:]["wiped_accuracy"] <= stages[1:]["chance"]).all()
    assert api.sql("select pathway, verdict from audits", runs=["ladder"]).rows() == [("state", "relied on")]
    ticks = api.sql(
        "select count(*), (select sum(length(answer) + 1) from trials where split = 'test' and not wiped) "
        "from losses",
        runs=["ladder"],
    )
    assert len(set(ticks.row(0))) == 1
    assert api.sql("select wilson(95, 100, -1), wilson(95, 100, 1)").row(0) == pytest.approx(
        (0.8882, 0.9785), abs=1e-4
    )
    with opened(browser, curriculum) as page:
        header = page.inner_text("header")
        shown, unshown = re.search(r"show that it can (.*?)\. It is not shown to (.*?)\.", header).groups()
        assert "compute" in unshown and "compute" not in shown and "no language ability" in header
        chosen = re.search(r"network of step (\d+)", header)[1]
        assert f"that of step {chosen}, chosen" in page.inner_text("main") and int(chosen) < run["steps"][0]
        colours = [legend(each) for each in page.locator("#learning-curves, [id^=accuracy-by]").all()]
        assert len(colours) > 3 and all(each.items() <= colours[0].items() for each in colours)
        assert page.locator(".film.failed svg").count() > 0
