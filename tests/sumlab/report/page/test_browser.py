"""report.html in Chromium."""

import json
import shutil
from urllib.parse import urlencode

import pytest

from sumlab.metrics.example_scores import ExampleScores
from sumlab.report import describe_result, write_reports
from tests.sumlab.report.hostile import DATASET, HOSTILE, NEEDLE, SYSTEMS, embedded, pdf_text

pytestmark = pytest.mark.slow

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
def page(tab):
    """It must ask for nothing but a report, open no dialog and log no error."""
    events = []
    listeners = {
        "request": lambda request: request.url.endswith("/report.html") or events.append(request),
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "dialog": lambda dialog: events.append(dialog.message) or dialog.dismiss(),
    }
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not events


def visit(page, folder, **state):
    page.goto((folder / "report.html").as_uri() + f"#examples?{urlencode(state)}" * bool(state))


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def stage_of(study, system, name):
    rows = json.loads((study / "results.json").read_text())["rows"]
    (row,) = (row for row in rows if row["system"] == system)
    return study.parent / "stages" / row["stages"][name]


def read_rows(path):
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}


def examples(study):
    return read_rows(study.parents[1] / DATASET / "test.jsonl")


def listed(page):
    return page.eval_on_selector_all("#example option", "all => all.map(one => one.value)")


def shown_id(page, study):
    """The id in the selector, which must be that of the article below it."""
    id_ = page.input_value("#example")
    assert texts(page, "#id, #article") == [id_, examples(study)[id_]["document"]]
    return id_


def on_screen(page, selector):
    """Whether its first line lies wholly in the window, with nothing over it."""
    script = """one => {
        const box = one.getClientRects()[0];
        const over = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
        return box.top >= 0 && box.bottom <= innerHeight && one.contains(over);
    }"""
    return page.eval_on_selector(selector, script)


def test_it_opens_with_the_result_then_the_table_then_the_notes(page, study):
    visit(page, study)
    sentence = describe_result(json.loads((study / "results.json").read_text()))
    assert texts(page, ".sentence") == [sentence]
    assert on_screen(page, ".sentence") and on_screen(page, "table")
    tops = [page.locator(one).first.bounding_box()["y"] for one in (".sentence", "table", ".notes")]
    assert tops == sorted(tops)


def test_every_text_stays_text(page, study):
    visit(page, study)
    assert page.title() == texts(page, "h1")[0] == HOSTILE
    first_table = page.locator("table").first
    assert texts(first_table, "td:nth-child(1)") == SYSTEMS
    assert texts(first_table, "td:nth-child(2)") == [DATASET] * 4
    assert texts(first_table, "tr:last-child td")[2:6] == ["failed"] * 4
    assert texts(page, "#of option") == texts(page, "#shown label") == SYSTEMS[:3]
    assert texts(page, "#examples .notes p") == [
        f"No summaries of {DATASET} from {SYSTEMS[3]} (failed)."
    ]

    id_ = shown_id(page, study)
    assert HOSTILE in id_
    shown = zip(texts(page, "article h3"), texts(page, "article .text"), strict=True)
    assert dict(shown) == {"Reference": examples(study)[id_]["summary"]} | {
        name: read_rows(stage_of(study, name, "predict") / "predictions.jsonl")[id_]["summary"]
        for name in SYSTEMS[:3]
    }

    visit(page, study, **dict.fromkeys(("id", "find", "order", "by", "of", "show"), HOSTILE))
    assert f"does not hold the example “{HOSTILE}”" in texts(page, "#notice")[0]
    assert texts(page, "#article .found") == [HOSTILE]
    assert (page.locator("script").count(), page.locator("i, b, img[src=x]").count()) == (2, 0)


def test_links_back_and_reload_show_the_same_example(page, study):
    visit(page, study)
    first = shown_id(page, study)
    page.select_option("#order", label="Worst scores first")
    page.select_option("#by", label="R-2")
    page.click("#next")
    id_, order, link = shown_id(page, study), listed(page), page.url
    assert page.eval_on_selector("#link", "link => link.href") == link
    page.click("#next")
    assert shown_id(page, study) == order[2]

    def to_a_section_and_back():
        page.click("nav a:nth-child(2)")
        assert on_screen(page, "#plots-1 h2") and shown_id(page, study) == id_
        page.go_back()

    def to_another_page_and_back():
        page.goto("about:blank")
        page.go_back()

    for move in (page.go_back, page.reload, to_a_section_and_back, to_another_page_and_back):
        move()
        assert (shown_id(page, study), listed(page)) == (id_, order)
        assert texts(page, "#order :checked, #by :checked") == ["Worst scores first", "R-2"]
    for _ in range(3):
        page.go_back()
    assert shown_id(page, study) == first

    page.goto("about:blank")
    page.goto(link)
    assert (shown_id(page, study), listed(page)) == (id_, order)
    assert on_screen(page, "#example")


def test_search_by_text_and_by_id(page, study):
    ids = list(examples(study))
    visit(page, study, order="random")
    page.fill("#find", NEEDLE.upper())
    assert listed(page) == [shown_id(page, study)] == [ids[3]]
    assert texts(page, "#article .found") == [NEEDLE]
    assert on_screen(page, "#article .found")  # It is the end of 2,000 words.
    page.fill("#find", ids[5])
    assert shown_id(page, study) == ids[5]
    page.fill("#find", "zzz")
    assert texts(page, "#notice") == ["None of this page’s 7 examples has “zzz”."]
    assert not page.is_visible("#article")
    page.go_back()
    assert (page.input_value("#find"), len(listed(page))) == ("", 7)


def test_examples_are_sorted_by_any_metric_and_a_loss_is_called_one(page, study):
    first, second = (
        ExampleScores.read(stage_of(study, name, "score") / "example_scores.json")
        for name in SYSTEMS[:2]
    )
    visit(page, study, of=SYSTEMS[0], against=SYSTEMS[1])
    assert texts(page, "#by option") == ["Mean", "R-1", "R-2", "R-L", "R-Lsum"]
    for field, header in (("rouge1", "R-1"), ("rougeL", "R-L")):
        margins = dict(zip(first.ids, first.scores[field] - second.scores[field], strict=True))
        page.select_option("#by", label=header)
        for order, sign in (("Wins, then losses", -1), ("Losses, then wins", 1)):
            page.select_option("#order", label=order)
            assert listed(page) == sorted(margins, key=lambda id_: sign * margins[id_])
    losses = sorted(margin for margin in margins.values() if margin < 0)
    words = [text.split(" · ")[1] for text in texts(page, "[label=Losses] option")]
    assert words == [f"lost by {-margin:.1f}" for margin in losses] != []
    won = sum(margin > 0 for margin in margins.values())
    assert len(texts(page, "[label=Wins] option")) == won
    page.click("#next")
    assert f"Rank 2 of all 7 examples. In all: {won} won" in texts(page, "#standing")[0]

    assert texts(page, "article h3")[1:3] == SYSTEMS[:2]
    left, right = (page.locator("article").nth(index).bounding_box() for index in (1, 2))
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


def test_a_stages_own_metric_and_its_unsupported_sentences(cli, page, study, tmp_path):
    copy = shutil.copytree(study.parent, tmp_path / "runs") / study.name
    path = stage_of(copy, SYSTEMS[1], "score") / "example_scores.json"
    record = json.loads(path.read_text())
    id_ = record["ids"][4]
    summary = read_rows(stage_of(copy, SYSTEMS[1], "predict") / "predictions.jsonl")[id_]["summary"]
    sentence = summary.splitlines()[-1]
    record["scores"]["<i>mine"] = [0.5, 0.6, 0.7, 0.8, 0.25, 0.9, 1]
    path.write_text(json.dumps(record | {"unsupported": {id_: [[sentence, 12.2]]}}))
    cli("report", f"--workdir={copy.parent}")

    visit(page, copy, order="worst", of=SYSTEMS[1], by="<i>mine")
    assert shown_id(page, study) == id_
    assert texts(page, "#standing") == ["<i>mine 0.25. Rank 1 of all 7 examples."]
    card = page.locator("article").nth(1)
    assert "".join(texts(card, ".unsupported")) == sentence
    (doubt,) = texts(card, ".doubts")
    assert doubt.startswith("Unsupported, by entailment") and doubt.endswith(": entailment 12%")
    visit(page, copy, order="worst", of=SYSTEMS[1], by="<i>mine", show="")
    page.check("#only")
    assert listed(page) == [id_]
    page.uncheck("#only")
    page.select_option("#of", index=0)
    assert len(texts(page, "[label='Without <i>mine'] option")) == 7


def test_copied_and_novel_words_are_marked(page, study):
    visit(page, study)
    (example,) = (e for e in embedded(study)[0]["examples"] if e["id"] == shown_id(page, study))
    reference, card = example["references"][0], page.locator("article").first
    for kind in ("copied", "novel"):
        expected = [reference["text"][start:end] for start, end, *_ in reference[kind]]
        assert texts(card, f".{kind}") == expected != []
    card.locator(".unit").last.hover()
    *_, start, end = reference["copied"][-1]
    assert texts(page, "#article .copied") == [example["article"]["text"][start:end]]


def test_the_keyboard_alone_reaches_a_pointer_models_attention_and_p_gen(page, study):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}.")

    visit(page, study)
    tab_to("nav a:last-child")
    page.keyboard.press("Enter")
    tab_to("#next")
    page.keyboard.press("Enter")
    id_ = shown_id(page, study)
    assert id_ == listed(page)[1]
    tab_to("#shade")
    page.keyboard.press("Space")
    tab_to(".traced .unit")

    (example,) = (e for e in embedded(study)[0]["examples"] if e["id"] == id_)
    article, output = example["article"]["text"], example["outputs"][2]
    for start, end, p_gen, attention in output["steps"][:2]:
        assert texts(page, ".gate")[0].startswith(f"{output['text'][start:end]} p_gen {p_gen:.2f}")
        assert texts(page, "#article .attended") == [article[a:b] for a, b, _ in sorted(attention)]
        assert texts(page, ".weight") == [f"{article[a:b]} {w:.2f}" for a, b, w in attention]
        assert texts(page, "#article .unread") == [article[output["read"] :]]
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    assert not texts(page, ".pointed, .attended, .gate")

    words = page.locator(".traced .unit")
    colors = words.evaluate_all("words => words.map(w => getComputedStyle(w).backgroundColor)")
    opacities = [float(color.strip(")").split()[-1]) for color in colors]
    assert opacities == pytest.approx([p_gen for _, _, p_gen, _ in output["steps"]], abs=0.005)


@pytest.mark.parametrize("width", [1280, 380])
def test_the_readout_stays_on_screen_beside_a_long_article_and_can_be_cleared(width, page, study):
    page.set_viewport_size({"width": width, "height": 720})
    visit(page, study, order="best", of=SYSTEMS[2])
    assert len(texts(page, "#article")[0].split()) > 2000
    word = page.locator(".traced .unit").first
    word.evaluate("word => word.scrollIntoView({block: 'end'})")
    for clear in (word.click, page.locator("#clear").click, page.locator("article h3").last.click):
        word.click()
        assert on_screen(page, ".gate b") and on_screen(page, "#article .most")
        clear()
        assert not texts(page, ".pointed, .attended") and not page.is_visible("#clear")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_page_alone_gives_its_plots_and_tables(page, study, tmp_path):
    shutil.copy(study / "report.html", tmp_path)
    visit(page, tmp_path)
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(study.glob("plots/*.png"))) == 6
    assert all(widths)
    assert page.locator("figure a[download$='.pdf']").count() == 6
    for selector in ("a:text('LaTeX')", "a:text('CSV')", "figure a"):
        with page.expect_download() as saved:
            page.locator(selector).first.click()
        (own,) = study.rglob(saved.value.suggested_filename)
        assert own.read_bytes().endswith(saved.value.path().read_bytes())  # Less a .tex's stamp.
        assert saved.value.path().stat().st_size > own.stat().st_size - 100


def test_a_wide_table_is_printed_whole_and_dark_on_white(page, tmp_path):
    fields = ["rouge1", "rouge2", "rougeL", "rougeLsum", "rougeSU4", "answer_em", "answer_f1"]
    fields += ["mean_words", "duplicate_trigrams", "unknown_rate", "cutoff_rate"]
    added = [f"a_metric_with_a_long_name_{number}" for number in range(5)]
    rows = [
        {"system": "a long name " * 4, "dataset": "news", "seed": seed, "count": 9}
        | dict.fromkeys(fields + added, 20 + 30 * seed)
        | {f"{name}_signature": f"metric:{name}" for name in added}
        | {"pretrain_target_truncated": 87.6, "cost": {"flops": 4.32e15}}
        for seed in (0, 1)
    ]
    write_reports({"study": "s", "title": "S", "scale": "cpu", "rows": rows}, tmp_path, plots=False)
    page.emulate_media(color_scheme="dark")
    visit(page, tmp_path)
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(21, 24, 28)"
    printed = pdf_text(page.pdf(format="A4"))
    assert "35.00±21.21" * 13 + "35.0" * 4 + "87.6" in printed
    assert "4.32e15" in printed  # From a table that is folded on the screen.
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    page.emulate_media(media="null")
