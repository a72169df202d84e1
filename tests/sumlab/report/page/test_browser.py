"""report.html in Chromium."""

import json
import shutil

import pytest

from sumlab.metrics.example_scores import ExampleScores
from tests.sumlab.report.hostile import DATASET, HOSTILE, SYSTEMS, embedded

BROWSERS = ("chromium", "google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def tab():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip(f"Needs {' or '.join(BROWSERS)} on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def page(tab, study):
    """Freshly loaded. It must ask for nothing, open no dialog and log no error."""
    events, address = [], (study / "report.html").as_uri()
    listeners = {
        "request": lambda request: request.url == address or events.append(request.url),
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "dialog": lambda dialog: events.append(dialog.message) or dialog.dismiss(),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.goto(address)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not events


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def stage_of(study, system, name):
    rows = json.loads((study / "results.json").read_text())["rows"]
    (row,) = (row for row in rows if row["system"] == system)
    return study.parent / "stages" / row["stages"][name]


def read_rows(path):
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}


def current_id(page):
    return texts(page, "#example option:checked")[0].rpartition(" · ")[2]


@pytest.mark.slow
def test_every_text_stays_text(page, study):
    assert page.title() == texts(page, "h1")[0] == HOSTILE
    first_table = page.locator("table").first
    assert texts(first_table, "td:nth-child(1)") == SYSTEMS
    assert texts(first_table, "td:nth-child(2)") == [DATASET] * 4
    assert texts(first_table, "tr:last-child td")[2:6] == ["failed"] * 4
    assert texts(page, "#first option") == texts(page, "#shown label") == SYSTEMS[:3]
    assert texts(page, "#examples .notes p") == [
        f"No summaries of {DATASET} from {SYSTEMS[3]} (failed)."
    ]

    id_ = current_id(page)
    example = read_rows(study.parents[1] / DATASET / "test.jsonl")[id_]
    assert HOSTILE in id_
    assert texts(page, "#article") == [example["document"]]
    shown = zip(texts(page, "article h3"), texts(page, "article .text"), strict=True)
    assert dict(shown) == {"Reference": example["summary"]} | {
        name: read_rows(stage_of(study, name, "predict") / "predictions.jsonl")[id_]["summary"]
        for name in SYSTEMS[:3]
    }
    assert (page.locator("script").count(), page.locator("i, b, img[src=x]").count()) == (2, 0)


@pytest.mark.slow
def test_the_plots_are_shown_and_nothing_spills_on_a_phone(page, study):
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(study.glob("plots/*.png"))) == 6
    assert all(widths)
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.slow
def test_examples_are_sorted_by_win_or_loss_and_stand_side_by_side(page, study):
    first, second = (
        ExampleScores.read(stage_of(study, name, "score") / "example_scores.json")
        for name in SYSTEMS[:2]
    )
    margins = dict(zip(first.ids, first.scores["rouge1"] - second.scores["rouge1"], strict=True))
    page.select_option("#first", index=0)
    page.select_option("#second", index=1)
    for order, sign in (("win", -1), ("loss", 1)):
        page.select_option("#order", order)
        listed = [text.rpartition(" · ")[2] for text in texts(page, "#example option")]
        assert listed == sorted(margins, key=lambda id_: sign * margins[id_])
    page.click("#next")
    assert current_id(page) == listed[1]
    won = sum(margin > 0 for margin in margins.values())
    assert texts(page, "#standing")[0].startswith(f"Rank 2 of all 7 examples. In all: {won} won")

    assert texts(page, "article h3")[1:3] == SYSTEMS[:2]
    left, right = (page.locator("article").nth(index).bounding_box() for index in (1, 2))
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


@pytest.mark.slow
def test_copied_and_novel_words_are_marked(page, study):
    (example,) = (e for e in embedded(study)[0]["examples"] if e["id"] == current_id(page))
    reference, card = example["references"][0], page.locator("article").first
    for kind in ("copied", "novel"):
        expected = [reference["text"][start:end] for start, end, *_ in reference[kind]]
        assert texts(card, f".{kind}") == expected != []
    card.locator(".unit").last.hover()
    *_, start, end = reference["copied"][-1]
    assert texts(page, "#article .copied") == [example["article"]["text"][start:end]]


@pytest.mark.slow
def test_a_pointer_models_words_show_their_attention_and_p_gen(page, study):
    (example,) = (e for e in embedded(study)[0]["examples"] if e["id"] == current_id(page))
    article, output = example["article"]["text"], example["outputs"][2]
    words = page.locator(".traced .unit")
    words.first.focus()
    for start, end, p_gen, attention in output["steps"][:2]:
        assert texts(page, ".gate")[0].startswith(f"{output['text'][start:end]} p_gen {p_gen:.2f}")
        assert texts(page, "#article .attended") == [article[a:b] for a, b, _ in sorted(attention)]
        assert texts(page, ".weight") == [f"{article[a:b]} {w:.2f}" for a, b, w in attention]
        assert texts(page, "#article .unread") == [article[output["read"] :]]
        page.keyboard.press("ArrowRight")

    page.check("#shade")
    colors = words.evaluate_all("words => words.map(w => getComputedStyle(w).backgroundColor)")
    opacities = [float(color.strip(")").split()[-1]) for color in colors]
    assert opacities == pytest.approx([p_gen for _, _, p_gen, _ in output["steps"]], abs=0.005)
