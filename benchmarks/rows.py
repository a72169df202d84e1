"""The rows of the benchmark: who takes part in each, and how their work is kept the same."""

from typing import NamedTuple

OURS = "sumlab"


class Contestant(NamedTuple):
    function: str  # Under `benchmarks`. It takes a Job and gives an Entry.
    environment: str | None = None  # The folder of its venv, if that is not sumlab's.


class Row(NamedTuple):
    title: str
    unit: str
    prepare: str  # It writes the work into the job's folder, and describes it.
    contestants: dict[str, Contestant]
    variant: str | None = None  # A second contestant of ours to set against the peers.
    one_core: bool = False


def _peer(function: str, environment: str = ".venv-peers") -> Contestant:
    return Contestant(f"peers.{function}", environment)


ROWS = {
    # `pointer_coverage` at `paper` scale and its final limits, with Adagrad and clipping. Of an
    # epoch of 200 batches, ranked by padded size, the four at even quantiles make a pass. They are
    # made before the clock starts. sumlab pads as its plan says, and peers to the longest example.
    #
    # The PyTorch peer follows the public ports, with a fused LSTM and fused Adagrad. It starts from
    # sumlab's weights, and both report two steps' losses; the second checks the gradients and the
    # update. The weights are `scaled`, as the paper's are so near 0 that a wrong model would agree.
    #
    # OpenNMT-py has its own model, so there is no loss to compare. Its decoder is 512 wide and not
    # 256, which doubles the output layer. It packs sequences, projects the keys at every step and
    # computes accuracy too. Coverage enters its loss but not its attention.
    "pointer_training": Row(
        "Pointer-generator training",
        "examples",
        "ours.pointer:prepare_training",
        {
            OURS: Contestant("ours.pointer:train"),
            "pytorch": _peer("pointer:train"),
            "opennmt": _peer("opennmt:train", ".venv-opennmt"),
        },
    ),
    # Both sides have the same random weights, and a bias against the end token that makes every
    # article take 60 steps, about a reference's length. Some weights are scaled up so that the
    # tokens vary and agreement means something. sumlab goes from text to text. PyTorch goes from
    # ids to ids, one article at a time as the original does, with its beams as one batch.
    "pointer_search": Row(
        "Pointer-generator beam search",
        "articles",
        "ours.pointer:prepare_search",
        {OURS: Contestant("ours.pointer:search"), "pytorch": _peer("pointer:search")},
    ),
    # One batch goes from text to text with the checkpoint's own generation settings. CTranslate2
    # ends a search by its own rules, so its work can differ; the table gives each side's tokens.
    "bart": Row(
        "bart-large-cnn beam search",
        "articles",
        "ours.bart:prepare",
        {
            OURS: Contestant("ours.bart:search"),
            "transformers": _peer("hugging_face:search"),
            "ctranslate2": _peer("ctranslate:search"),
            "ctranslate2-int8": _peer("ctranslate:search_int8"),
        },
    ),
    # The peer is `PegasusForConditionalGeneration` with `sdpa` attention and sumlab's exported
    # weights. Both have dropout and label smoothing of 0.1, and Adam. Batches are chosen as above,
    # and only real tokens count. The loss shown is the first batch's, without dropout. `sumlab`
    # draws whole dropout masks as the peer does. The variant shares them, as our recipes do.
    "transformer_training": Row(
        "Transformer training",
        "tokens",
        "ours.transformer:prepare",
        {
            OURS: Contestant("ours.transformer:train"),
            "sumlab-shared-masks": Contestant("ours.transformer:train_with_shared_masks"),
            "transformers": _peer("hugging_face:train"),
        },
        variant="sumlab-shared-masks",
    ),
    # The articles are split into sentences beforehand, except for `sumlab-process`, which is a
    # whole `sumlab gaps` command. The peer scores each sentence against the rest, unstemmed. It
    # drops letters outside ASCII and sumlab keeps them, so their selections can differ.
    "gaps": Row(
        "Ind-Orig selection",
        "articles",
        "ours.gaps:prepare",
        {
            OURS: Contestant("ours.gaps:independent"),
            "sumlab-seq": Contestant("ours.gaps:sequential"),
            "sumlab-process": Contestant("ours.gaps:whole_process"),
            "rouge-score": _peer("rouge_loop:independent"),
        },
        variant="sumlab-process",
        one_core=True,
    ),
}
