"""The side of `transformers`: tiny random checkpoints, and what it computes from a folder."""

import json
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers

from sumlab.data import synthetic
from tests.pegasus_gsg.hugging_face.ours import T5_FAMILIES

torch.set_num_threads(1)  # On a busy machine, its threads spend their time waiting for each other.

CORPUS = [synthetic.generate("train", index).text for index in range(40)]
_SENTENCES = [sentence for text in CORPUS for sentence in text.replace(". ", ".\n").split("\n")]
# Of many lengths, and some longer than the models can read.
TEXTS = [" ".join(text.split()[n : 2 * n + 1]) for n, text in enumerate(CORPUS[:16])]
AWKWARD = [
    "Two lines.\nThe second one.",
    "Blank lines.\r\n\r\n  And\ttabs,   spaces\u2028and more. ",
    "\n A leading break, and a marked<n>one <n> too.",
    "Café ﬁnance costs ½ of €5, “they” said…",
    "東京 🙂🙂 Привет",
    "UPPER and MiXeD case.",
]
# Hugging Face's settings, over those of a checkpoint.
SEARCHES = [
    {},
    {"early_stopping": False, "length_penalty": 1.0, "min_length": 0},
    {"early_stopping": "never", "forced_eos_token_id": None, "no_repeat_ngram_size": 0},
    {"num_beams": 1, "early_stopping": False, "length_penalty": 1.0, "forced_eos_token_id": None},
]

_SIZES = {
    "d_model": 8,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_ffn_dim": 12,
    "decoder_ffn_dim": 12,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "max_position_embeddings": 40,
}
# Heads that do not add up to the width, and so few buckets that the texts reach the last.
_T5_SIZES = {
    "d_model": 8,
    "d_kv": 3,
    "d_ff": 12,
    "num_heads": 2,
    "num_layers": 2,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
}
_SENTINELS = 4
_GENERATION = {
    "num_beams": 3,
    "min_length": 4,
    "max_length": 12,
    "length_penalty": 2.0,
    "early_stopping": True,
    "no_repeat_ngram_size": 2,
}


def make_checkpoint(family, folder, seed=0, *, full_normalization=True, **sizes):
    """Every weight is random: at their usual values, biases and norms would go unexercised."""
    folder.mkdir(parents=True)
    if family in T5_FAMILIES:
        return _make_t5(family, folder, seed, full_normalization, sizes)
    if family == "pegasus":
        size = _write_pieces(folder, full_normalization, ["<n>"]) + 103
        settings = {"vocab_size": size, "scale_embedding": True, "activation_function": "relu"}
    else:
        settings = {"vocab_size": _write_merges(folder)}
    config = transformers.AutoConfig.for_model(family, **(_SIZES | settings | sizes))
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():
        _randomize(model, seed)
        model.final_logits_bias.normal_(0, 0.3)
        _make_ending_likely(model)
    first = config.bos_token_id if family == "bart" else None
    model.generation_config.update(**_GENERATION, forced_bos_token_id=first)
    model.save_pretrained(folder)
    return folder


def _make_t5(family, folder, seed, full_normalization, sizes):
    """Each has the kind of files that its published checkpoints have."""
    if family == "mt5":  # Its sentinels are pieces, and it states no source length.
        sentinels = [f"▁<extra_id_{n}>" for n in reversed(range(_SENTINELS))]
        size, tokenizer = _write_pieces(folder, full_normalization, sentinels), {"extra_ids": 0}
    else:
        size = _write_pieces(folder, full_normalization, []) + _SENTINELS
        tokenizer = {"extra_ids": _SENTINELS, "model_max_length": 40}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer) + "\n")
    settings = {"vocab_size": size + 2, "decoder_start_token_id": 0}  # Two rows have no token.
    if family == "t5":
        task = _GENERATION | {"prefix": "the news: "}
        settings["task_specific_params"] = {"summarization": task}
    else:
        settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    kind = "mt5" if family == "mt5" else "t5"
    config = transformers.AutoConfig.for_model(kind, **(_T5_SIZES | settings | sizes))
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if family != "t5":  # transformers 5 ties every model that it makes.
        model.lm_head.weight = torch.nn.Parameter(model.shared.weight.detach().clone())
        model.generation_config.update(**_GENERATION)
    with torch.no_grad():
        _randomize(model, seed)
        # Unscaled attention and gates would magnify float32's rounding past the tolerance.
        for name, weight in model.named_parameters():
            if name.endswith((".q.weight", ".wi_1.weight")):
                weight *= config.d_model**-0.5
        _make_ending_likely(model)
    model.save_pretrained(folder)
    if family == "t5_v1_1":  # As transformers 4 wrote it.
        stored = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": False}
        del stored["scale_decoder_outputs"]
        (folder / "config.json").write_text(json.dumps(stored, indent=2) + "\n")
    return folder


def _randomize(model, seed):
    torch.manual_seed(seed)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            is_scale = "norm" in name and name.endswith("weight")
            weight.normal_(float(is_scale), 0.2 if weight.ndim == 1 else 0.6)


def _make_ending_likely(model):
    """So that searches end at many lengths, and the stopping rules come to differ."""
    source, target = torch.randint(5, model.config.vocab_size, (2, 32, 10))
    logits = model.eval()(source, decoder_input_ids=target).logits
    end = model.config.eos_token_id
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias[0, end] += (logits.max(-1).values - logits[..., end]).quantile(0.15)
    else:  # T5 has no bias, so the end takes after the token that most often wins.
        favourite = logits.argmax(-1).flatten().mode().values
        model.lm_head.weight[end] = 0.9 * model.lm_head.weight[favourite]


def _write_pieces(folder, full_normalization, symbols):
    with tempfile.TemporaryDirectory() as scratch, (folder / "spiece.model").open("wb") as file:
        rules = Path(scratch, "rules.tsv")  # The full rules take 240 kB.
        rules.write_text("9\t20\nA\t20\nD\t20\nFB01\t66 69\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(_SENTENCES),
            model_writer=file,
            vocab_size=150,
            user_defined_symbols=symbols,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            minloglevel=2,
            **({} if full_normalization else {"normalization_rule_tsv": str(rules)}),
        )
    if not full_normalization:  # The model names the scratch file, which differs at each run.
        from sentencepiece import sentencepiece_model_pb2

        model = sentencepiece_model_pb2.ModelProto.FromString(
            (folder / "spiece.model").read_bytes()
        )
        model.normalizer_spec.ClearField("normalization_rule_tsv")
        (folder / "spiece.model").write_bytes(model.SerializeToString())
    return 150


def _write_merges(folder):
    learner = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    learner.train_from_iterator(CORPUS, 340, special_tokens=special, show_progress=False)
    learner.save_model(str(folder))
    vocab = learner.get_vocab() | {"<mask>": 340}
    (folder / "vocab.json").write_text(json.dumps(vocab, sort_keys=True))
    return len(vocab)


class Theirs:
    def __init__(self, folder):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        assert not any(report.values()), report
        self.sinusoids = [part for part in self.model.modules() if hasattr(part, "create_weight")]
        for table in self.sinusoids:  # Built frozen, but loading thaws them. Ours are constants.
            table.requires_grad_(False)
        config, generation = self.model.config, self.model.generation_config
        positions = getattr(config, "max_position_embeddings", 512)
        self.limit = min(self.tokenizer.model_max_length, positions)
        # `generate` reads none of these. They are applied as the summarization pipeline of
        # transformers 4 did.
        task = dict((getattr(config, "task_specific_params", None) or {}).get("summarization", {}))
        self.prefix = task.pop("prefix", "")
        generation.update(**task)
        if generation.max_length is None and generation.max_new_tokens is None:
            generation.max_length = min(129, positions)  # sumlab's limit, in place of 20.

    def ids(self, text, cut=False):
        return self.tokenizer(
            text, truncation=cut, max_length=self.limit if cut else None
        ).input_ids

    def _force(self, sources, targets):
        labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, targets)), True, -100)
        batch = self.tokenizer.pad({"input_ids": sources}, return_tensors="pt")
        output = self.model(**batch, labels=labels)
        return output.logits[labels != -100].detach().numpy(), output.loss

    @torch.no_grad()
    def logits(self, sources, targets):
        """Of the targets' tokens, end to end."""
        return self._force(sources, targets)[0]

    def logits_and_gradients(self, sources, targets):
        """The gradients are those of the tokens' mean loss."""
        self.model.zero_grad()
        logits, loss = self._force(sources, targets)
        loss.backward()
        named = self.model.named_parameters()
        gradients = {name: weight.grad.numpy() for name, weight in named if weight.requires_grad}
        return logits, gradients

    def generate(self, texts, **settings):
        """For each text, the tokens between the start and the end."""
        found = []
        for text in texts:
            source = torch.tensor([self.ids(self.prefix + text, cut=True)])
            output = self.model.generate(source, attention_mask=torch.ones_like(source), **settings)
            tokens = output[0, 1:].tolist()
            found.append(tokens[:-1] if tokens[-1] == self.tokenizer.eos_token_id else tokens)
        return found

    def pairs(self):
        """Sources and targets of unequal lengths."""
        ids = [self.ids(text, cut=True) for text in (TEXTS[9], TEXTS[2], TEXTS[0], TEXTS[1])]
        return ids[:2], ids[2:]
