"""Open a report in a real browser, offline, and fail on any error that it logs."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert path, "These tests need Chromium or Chrome on the PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@contextmanager
def opened(browser, path, unfolded=True, width=1000, **context):
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}, **context) as window:
        page, trouble = window.new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
        page.goto(path.as_uri())
        settle(page)
        if unfolded:
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        yield page
        assert not trouble and page.locator("img").count() == 0 and page.evaluate("window.broken") is None


def settle(page):
    page.wait_for_selector("body[data-drawn]", timeout=120_000)


def press(page, control):
    """With the keyboard alone."""
    control.focus()
    page.keyboard.press("Enter")
    settle(page)


def choose(page, menu, option):
    page.select_option(menu, str(option))
    settle(page)


def marks(figure):
    """How each mark is drawn."""
    return figure.locator(".chart .role-mark > *").evaluate_all("marks => marks.map(mark => mark.outerHTML)")


def points(figure):
    """Each mark's row, with its colour, shape and opacity."""
    return figure.locator(".chart :is(.mark-symbol, .mark-rect).role-mark > path").evaluate_all(
        """marks => marks.map(({__data__: {datum, fill, shape, fillOpacity}}) =>
            ({...datum, fill, shape: shape ?? null, fillOpacity}))"""
    )


def legend(figure):
    """By label, how its swatch is drawn."""
    return dict(
        figure.locator(".legend button").evaluate_all(
            "buttons => buttons.map(each => [each.textContent, each.firstChild.innerHTML])"
        )
    )


def cut_off(page):
    """Text that reaches out of its chart, and charts that reach out of the page."""
    return page.evaluate(
        """[...document.querySelectorAll('.chart svg')].flatMap(svg => {
            const box = svg.getBoundingClientRect(), name = svg.closest('figure').id;
            const texts = [...svg.querySelectorAll('text:not([opacity="0"])')].filter(text => {
                const own = text.getBoundingClientRect();
                return own.width && (own.left < box.left - 1 || own.right > box.right + 1
                    || own.top < box.top - 1 || own.bottom > box.bottom + 1);
            });
            const too_wide = box.right > document.documentElement.clientWidth ? [name] : [];
            return [...too_wide, ...texts.map(text => `${name}: ${text.textContent}`)];
        })"""
    )
