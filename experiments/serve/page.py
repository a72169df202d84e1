"""The page's layout in Gradio, and the functions that its script calls.

The server keeps no session. page.js holds the state, and puts users' text only into text nodes.
"""

import base64
import functools
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import gradio as gr
from fastapi import FastAPI

from pegasus_gsg.gaps import GapConfig
from sumlab.base.errors import curing_memory, outcome
from sumlab.data import synthetic
from sumlab.report.page import read_asset

from . import texts
from .models import Model

Json = dict[str, Any]

_HEADER = """
<header><h1>sumlab</h1><p class="details">Your text stays on this machine.</p></header>
<p id="problem" role="alert" hidden></p><input id="file" type="file" hidden>
"""
_SOURCE = """
<div class="heading"><h2>Text</h2><span id="marked" class="details"></span></div>
<div id="article" class="text" dir="auto" tabindex="0" role="region" aria-label="Text"></div>
<div id="readout"></div><button id="offer" class="chip" hidden></button>
"""
_PHRASES = """
<div class="chips"><h2>Required</h2><span id="required"></span></div>
<div class="chips"><h2>Suggested</h2><span id="suggested"></span></div>
"""
_COLUMNS = """
<div id="columns" aria-live="polite"></div>
<p id="key" class="details"><span class="copied">copied from the text</span>
<span class="novel">not in the text</span><span class="required">required</span></p>
"""


def mount(app: FastAPI, models: Sequence[Model]) -> None:
    fonts: Json = {"font": ["system-ui", "sans-serif"], "font_mono": ["monospace"]}
    gr.mount_gradio_app(
        app,
        _layout(_functions(models)),
        "/",
        theme=gr.themes.Base(primary_hue="sky", neutral_hue="zinc", **fonts).set(
            button_primary_background_fill="*primary_700",
            button_primary_background_fill_hover="*primary_800",
            button_primary_background_fill_dark="*primary_700",
        ),
        head=f"<style>{read_asset('marks.css')}{_asset('page.css')}</style>",
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
        ssr_mode=False,
        pwa=False,
    )


def _layout(functions: list[Callable[..., Any]]) -> gr.Blocks:
    html = functools.partial(gr.HTML, js_on_load=None, apply_default_css=False)
    button = functools.partial(gr.Button, size="md", scale=0, min_width=80)
    # A browser's spelling check may send the text away.
    plain = gr.InputHTMLAttributes(spellcheck=False, autocomplete="off")
    box = functools.partial(gr.Textbox, interactive=True, html_attributes=plain)
    with gr.Blocks(title="sumlab", analytics_enabled=False, fill_width=True) as blocks:
        script = read_asset("marking.js") + _asset("page.js")
        top = html(_HEADER, js_on_load=script, server_functions=functions)
        with gr.Row(elem_id="panes"):
            with gr.Column(scale=2, elem_id="text-pane"):
                text = box(
                    label="Text",
                    placeholder="Paste a text, or drop a file anywhere on the page.",
                    lines=16,
                    max_lines=16,
                    autoscroll=False,
                    elem_id="text",
                    elem_classes="editing",
                )
                html(_SOURCE, elem_id="source", elem_classes="reading")
                with gr.Row(elem_id="actions"):
                    start = button("Summarize", variant="primary", elem_classes="editing")
                    edit = button("Edit the text", elem_classes="reading")
                    choose = button("Open a file")
                    example = button("Use an example", elem_classes="editing")
            with gr.Column(scale=3), gr.Tabs() as tabs:
                with gr.Tab("Summaries", id="summaries", render_children=True) as summaries:
                    html(_PHRASES)
                    with gr.Row(elem_id="asking"):
                        phrase = box(
                            label="A word or phrase to require",
                            placeholder="Or type a word or phrase, and press Enter",
                            max_length=texts.LONGEST_PHRASE,
                            max_lines=1,
                            show_label=False,
                            container=False,
                        )
                        again = button("Summarize again", variant="primary", elem_classes="reading")
                    html(_COLUMNS)
                with gr.Tab("Gap sentences", id="gaps", render_children=True) as gaps:
                    label = "Share of the sentences that pretraining masks"
                    ratio = gr.Slider(
                        0.05, 0.95, GapConfig.ratio, step=0.05, label=label, interactive=True
                    )
                    html('<div id="gap-table"></div>')

        def on(event: Any, action: str, inputs: Any = None, outputs: Any = None) -> None:
            event(None, inputs, outputs, js=f"(...values) => window.sumlab.{action}(...values)")

        on(blocks.load, "start")
        on(top.restore, "controls", outputs=[text, ratio, tabs])
        for event in (start.click, text.submit):
            on(event, "summarize", text)
        on(again.click, "again", phrase, phrase)
        on(phrase.submit, "enter", phrase, phrase)
        on(edit.click, "edit")
        on(choose.click, "choose")
        on(example.click, "example")
        on(ratio.change, "ratio", ratio)
        on(summaries.select, "showSummaries")
        on(gaps.select, "showGaps")
    return blocks


def _functions(models: Sequence[Model]) -> list[Callable[..., Any]]:
    def about(_: Json) -> Json:
        return {
            "models": [model.label for model in models],
            "compiling": any(model.compiling for model in models),
            "characters": texts.MOST_CHARACTERS,
            "bytes": texts.MOST_BYTES,
            "ratio": GapConfig.ratio,
            "example": synthetic.generate("test", 0).text,
        }

    def check(asked: Json) -> Json:
        texts.checked(asked["text"])
        texts.checked_phrases(asked["required"])
        return {}

    def read_file(asked: Json) -> Json:
        return {"text": texts.read_file(asked["name"], base64.b64decode(asked["content"]))}

    def suggest(asked: Json) -> Json:
        return {"keywords": texts.suggestions(texts.checked(asked["text"]))}

    def gaps(asked: Json) -> Json:
        return texts.gaps(texts.checked(asked["text"]), asked["ratio"])

    def column(asked: Json) -> Json:
        text, required = texts.checked(asked["text"]), texts.checked_phrases(asked["required"])
        with curing_memory("The model", "Require fewer words, or lower search.beam_size."):
            return models[asked["model"]].column(text, required)

    return list(map(_with_problem, (about, check, read_file, suggest, gaps, column)))


def _with_problem(function: Callable[[Json], Json]) -> Callable[[Json], Json]:
    """What the command line would print in a line goes to the page. A bug goes to the terminal."""

    @functools.wraps(function)
    def answer(asked: Json) -> Json:
        try:
            return function(asked)
        except Exception as error:
            if not (expected := outcome(error)):
                raise
            return {"problem": expected[1]}

    return answer


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
