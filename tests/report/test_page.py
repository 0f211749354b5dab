import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tradewind
from tests.markets import QUICK, TEST_START, small
from tradewind.report import figures, page

SYMBOLS = "</script><script>document.title='ran'</script>", "<a href='#x'>link</a>", "=1+1", "A&amp;B"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, html, path, width=1280):
    """The drawn page, once it has proved to make no error and no request."""
    path.write_text(html, encoding="utf-8")
    tab, problems = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    tab.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("request", lambda request: problems.append(request.url) if request.url != path.as_uri() else None)
    tab.goto(path.as_uri(), timeout=120_000)
    tab.frames[-1].wait_for_selector("body[data-drawn]", timeout=120_000)
    assert not problems
    return tab


def test_a_study_draws_offline_on_a_phone_and_its_symbols_stay_text(browser, tmp_path):
    results = tradewind.run(replace(small(), symbols=SYMBOLS), test_start=TEST_START, workers=1, **QUICK)
    tab = opened(browser, results.to_html(), tmp_path / "report.html", width=390)
    assert tab.locator("h2").first.inner_text() == "Edge"
    assert tab.title() == "direct against equal_weight"
    assert tab.locator(".plot.js-plotly-plot").count() == tab.locator(".plot").count() >= 15
    assert set(SYMBOLS) <= set(tab.locator(".legendtext").all_text_contents())
    assert set(SYMBOLS) <= set(tab.locator(".ytick").all_text_contents())
    assert tab.locator("main a").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_results_draw_themselves_in_a_notebook(browser, tmp_path):
    cell = tradewind.backtest(small().take(slice(5)), baseline="cash")._repr_html_()
    tab = opened(
        browser, f'<meta charset="utf-8"><link rel="icon" href="data:,">{cell}', tmp_path / "notebook.html"
    )
    assert tab.frames[-1].locator("h2").first.inner_text() == "Inconclusive"


def test_any_text_table_or_figure_makes_a_page():
    table = pd.DataFrame({"<b>": [1.5, np.nan]}, pd.Index(["<i>", "x"], name="name"))
    figure = figures.lines("<u>", pd.date_range("2020", periods=2), {"<s>": np.array([1, np.nan])})
    html = page.render("<em>", {"<q>": ["<p>x", table, None, figure], "Empty": [None, page.Notes([])]})
    ours = html[: html.index("</script>")]
    assert not any(tag in ours for tag in ("<b>", "<i>", "<u>", "<s>", "<em>", "<q>", "<p>x", "Empty"))
    assert all(f"&lt;{tag}&gt;" in ours for tag in ("b", "i", "u", "s", "em", "q", "p"))
    assert len(page.render("Text alone", {"Section": ["No figure, so no plotting library."]})) < 20_000
