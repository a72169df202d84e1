"""Runs a Hugging Face translation model. It imports nothing of sumlab, so any venv can run it.

Its argument is the settings as JSON. It writes a line once the model is loaded, and then answers
each line of input, a JSON list of sentences, with a line of their translations.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

# T5 is told the languages in words. Any other is passed on as it was given.
_NAMES = {"de": "German", "en": "English", "es": "Spanish", "fr": "French", "ro": "Romanian"}
_LONGEST = 512  # Tokens of a sentence.
_GROWTH = 3  # A translation is cut at so many times its input's tokens.


def load(settings: dict[str, Any]) -> Callable[[list[str]], list[str]]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name, source, target = settings["name"], settings["source"], settings["target"]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).to(device).eval()
    search = {
        "num_beams": settings["beam_size"],
        "no_repeat_ngram_size": settings["no_repeat_ngram"],
        "do_sample": False,
    }
    prefix = settings["prefix"]
    if prefix is None and "t5" in model.config.model_type:
        prefix = f"translate {_NAMES.get(source, source)} to {_NAMES.get(target, target)}: "
    if hasattr(tokenizer, "src_lang"):  # M2M-100, NLLB and mBART have a token for each language.
        tokenizer.src_lang = source
        find = getattr(tokenizer, "get_lang_id", tokenizer.convert_tokens_to_ids)
        if tokenizer.unk_token_id in (find(source), find(target)):
            raise ValueError(f"it does not know both {source!r} and {target!r} as languages")
        search["forced_bos_token_id"] = find(target)

    def translate(sentences: list[str]) -> list[str]:
        texts = [(prefix or "") + sentence for sentence in sentences]
        inputs = tokenizer(
            texts, padding=True, truncation=True, max_length=_LONGEST, return_tensors="pt"
        ).to(device)
        limits = [min(_LONGEST - 1, _GROWTH * n) for n in inputs["attention_mask"].sum(1).tolist()]
        with torch.inference_mode():
            ids = model.generate(**inputs, **search, max_new_tokens=max(limits)).tolist()
        # Each has its own limit, after the start token, so a greedy one ignores its batch.
        kept = [row[: 1 + limit] for row, limit in zip(ids, limits, strict=True)]
        return tokenizer.batch_decode(kept, skip_special_tokens=True)

    return translate


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints is then no answer.
    settings = json.loads(sys.argv[1])
    try:
        translate = load(settings)
    except (ImportError, OSError, ValueError, KeyError) as error:
        failure = {"error": str(error), "import": isinstance(error, ImportError)}
        print(json.dumps(failure), file=answers, flush=True)
        return
    print(json.dumps({}), file=answers, flush=True)
    for line in sys.stdin:
        print(json.dumps(translate(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
