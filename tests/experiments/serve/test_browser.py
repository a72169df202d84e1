"""The page in Chromium. Loading it is slow, so the tests share one tab as well as one server."""

import re
import shutil
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

from experiments.serve import texts
from sumlab.data import synthetic
from tests.sumlab.report.hostile import HOSTILE
from tests.sumlab.report.page.test_browser import BROWSERS, OFFLINE

pytestmark = pytest.mark.slow

TEXT = synthetic.generate("test", 0).text
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
MIDDLE_OF = """(word) => {
  const walker = document.createTreeWalker(window.article, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(word));
  const range = new Range();
  range.setStart(walker.currentNode, walker.currentNode.data.indexOf(word) + 2);
  const { x, y, height } = range.getBoundingClientRect();
  return [x, y + height / 2];
}"""


@pytest.fixture(scope="module")
def tab(models):
    """Also gives its mishaps: requests to others, which are aborted, errors and dialogs."""
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip(f"Needs {' or '.join(BROWSERS)} on the PATH.")
    from experiments.serve.server import serving

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        serving(models, listener),
        sync_playwright() as playwright,
    ):
        address, mishaps = f"http://127.0.0.1:{listener.getsockname()[1]}/", []
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        page = browser.new_page(base_url=address)
        page.route(
            re.compile(rf"^(?!{re.escape(address)})"),
            lambda route: mishaps.append(route.request.url) or route.abort(),
        )
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("pageerror", lambda error: mishaps.append(str(error)))
        page.on("dialog", lambda dialog: mishaps.append(dialog.message) or dialog.dismiss())
        expect.set_options(timeout=30_000)
        page.goto("/")
        page.wait_for_selector("article")
        yield page, mishaps
        browser.close()


@pytest.fixture
def page(tab):
    """With an empty editor."""
    page, mishaps = tab
    page.set_viewport_size({"width": 1280, "height": 900})
    page.evaluate("""() => {
      history.pushState({ text: "", required: [], shown: null }, "", "/");
      dispatchEvent(new PopStateEvent("popstate"));
    }""")
    expect(editor(page)).to_have_value("")
    yield page
    assert not mishaps


def editor(page):
    return page.locator("#text textarea")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def summarize(page, text):
    editor(page).fill(text)
    press(page, "Summarize")
    return summaries(page)


def summaries(page):
    expect(page.locator("#columns:not(.stale) article .text")).to_have_count(2)
    return page.locator("article .text").all_text_contents()


def required(page):
    return page.locator("#required bdi")


def test_words_are_required_by_selecting_them_and_by_accepting_a_suggestion(page, models):
    plain = summarize(page, TEXT)
    assert plain == [model.column(TEXT, ())["text"] for model in models]

    page.mouse.move(*page.evaluate(MIDDLE_OF, "swept"))
    page.mouse.down()
    page.mouse.move(*page.evaluate(MIDDLE_OF, "through"))
    page.mouse.up()
    expect(page.locator("#offer bdi")).to_have_text("“swept through”")
    page.locator("#offer").click()
    press(page, "Require damage")
    expect(required(page)).to_have_text(["swept through", "damage"])
    press(page, "Summarize again")

    forced = summaries(page)
    assert forced == [model.column(TEXT, ("swept through", "damage"))["text"] for model in models]
    for phrase in ("swept through", "damage"):
        assert (phrase in plain[0].lower(), phrase in forced[0].lower()) == (False, True)
    assert page.locator("article").first.locator(".required").count() >= 2

    page.go_back()
    expect(required(page)).to_have_count(0)
    assert summaries(page) == plain
    page.go_forward()
    expect(required(page)).to_have_count(2)
    assert summaries(page) == forced
    press(page, "Do not require damage")
    page.get_by_label("A word or phrase to require").fill("roads")
    press(page, "Summarize again")
    expect(page.locator("article").last.locator(".warning")).to_have_text(
        "Lacks “roads”: this system cannot be made to write it."
    )


def test_links_back_and_reload_keep_the_text_and_the_view(page):
    shown = summarize(page, TEXT)
    page.get_by_role("tab", name="Gap sentences").click()
    page.wait_for_url("/#tab=gaps")
    page.goto("/#tab=gaps&ratio=0.6")
    page.reload()
    expect(page.locator("#gap-table .masked")).to_have_count(6 * 4)
    expect(page.locator("#gap-table")).to_be_visible()
    expect(page.get_by_role("spinbutton")).to_have_value("0.6")
    rows = page.locator("#gap-table tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    gaps = texts.gaps(TEXT, 0.6)
    assert tuple(row[-1] for row in rows) == gaps["sentences"]
    for place, selected in enumerate(gaps["selected"].values()):
        assert tuple(index for index, row in enumerate(rows) if row[place]) == selected

    page.go_back()
    expect(page.locator("#gap-table .masked")).to_have_count(6 * 2)
    page.go_back()
    expect(page.locator("#columns")).to_be_visible()
    assert summaries(page) == shown
    press(page, "Edit the text")
    expect(editor(page)).to_have_value(TEXT)
    editor(page).fill("A draft.")
    expect(page.locator("#suggested bdi")).to_have_text(["draft"])
    page.go_back()
    assert summaries(page) == shown
    page.go_forward()
    expect(editor(page)).to_have_value("A draft.")


def test_on_a_long_article_the_readout_stays_in_sight(page, models):
    text = " ".join(" ".join(synthetic.generate("test", i).text for i in range(50)).split()[:2000])
    assert len(text.split()) == 2000
    summarize(page, text)
    assert page.locator("#article").text_content() == text
    expect(page.locator("article").first).to_contain_text("It read only the first")
    _, _, p_gen, [(start, end, _), *_] = models[0].column(text, ())["steps"][0]
    for width in (1280, 380):
        page.set_viewport_size({"width": width, "height": 700})
        page.locator(".traced .unit").first.click()
        expect(page.locator("#readout")).to_contain_text(f"p_gen {p_gen:.2f}")
        expect(page.locator("#article .most")).to_have_text(text[start:end])
        for part in ("#readout", "#article .most", ".pointed"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.9)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        page.keyboard.press("Escape")
        expect(page.locator(".attended, .pointed")).to_have_count(0)


def test_every_text_stays_text(page):
    text = f"😀 {HOSTILE} **bold** ${{7*7}} [a](x) rose."
    page.get_by_label("A word or phrase to require").fill("<img src=y>")
    page.keyboard.press("Enter")
    assert summarize(page, text)[1].split() == text.split()
    assert page.locator("#article").text_content() == text
    expect(page.locator("article h3")).to_have_text(["pointer", HOSTILE])
    expect(required(page)).to_have_text(["<img src=y>"])
    page.get_by_role("tab", name="Gap sentences").click()
    expect(page.locator("#gap-table")).to_contain_text("<img src=x>")
    assert page.locator("#panes :is(img, script, strong, a)").count() == 0


def test_a_dropped_file_is_summarized_or_refused(page):
    page.evaluate(DROP, ["<i>.png", list(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")])
    expect(page.get_by_role("alert")).to_contain_text("<i>.png, line ")
    editor(page).fill("a" * 100_001)
    press(page, "Summarize")
    expect(page.get_by_role("alert")).to_contain_text("longer than the limit of 100,000 characters")
    page.evaluate(DROP, ["a.txt", list("The café shut.\r\nIt rained.".encode("utf-16"))])
    assert summaries(page)[1] == "The café shut.\nIt rained."
    expect(page.get_by_role("alert")).to_be_hidden()
