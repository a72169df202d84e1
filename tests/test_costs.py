"""The systems' formulas against the models that they describe."""

import math
import random
from unittest import mock

import jax
import jax.extend
import numpy as np
import pytest
from flax import nnx

from experiments.recipes import RECIPES
from pegasus_gsg.config import LARGE, TransformerConfig
from pegasus_gsg.system import PegasusSystem
from pegasus_gsg.transformer import Transformer
from pgen_jax.config import PointerGeneratorSystem
from pgen_jax.model import PointerGenerator
from sumlab.base.config import override
from sumlab.nn.layers import Dropout
from sumlab.nn.weights import Blueprint
from sumlab_zoo.encoder.config import KNOWN, Architecture, EncoderSize
from sumlab_zoo.encoder.encoder import Bert
from sumlab_zoo.pegasus_pointer.task import CopyTransformer
from sumlab_zoo.templates.rewriter import BiSet, Re3Sum
from sumlab_zoo.unified.model import Unified

SWITCH = (True, False)
NETWORKS = {"re3sum": Re3Sum, "biset": BiSet}
POINTER_CHOICES = {
    "pointer": SWITCH,
    "coverage": SWITCH,
    "tied_output": SWITCH,
    "embedding_dim": (3, 7),
    "hidden_dim": (5, 11),
    "attention_dim": (2, 13),
}
TRANSFORMER_CHOICES = {
    "encoder_layers": (1, 2),
    "decoder_layers": (1, 2),
    "dim": (4, 12),
    "feedforward_dim": (5, 7),
    "heads": (1, 2),
    "norm": ("pre", "post"),
    "embedding_norm": SWITCH,
    "learned_positions": (None, 9),
    "position_offset": (0, 2),
    "attention_bias": SWITCH,
    "logits_bias": SWITCH,
}
SMALL = PegasusSystem(
    model=TransformerConfig(encoder_layers=2, decoder_layers=3, dim=8, feedforward_dim=12, heads=2)
)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("base", "choices", "network"),
    [
        (PointerGeneratorSystem(), POINTER_CHOICES, PointerGenerator),
        (SMALL, TRANSFORMER_CHOICES, Transformer),
    ],
    ids=["pointer", "transformer"],
)
def test_parameters_equal_the_models(base, choices, network, seed):
    draw = random.Random(seed)
    system = override(base, {f"model.{name}": draw.choice(v) for name, v in choices.items()})
    size = draw.randrange(20, 200)
    blueprint = Blueprint(lambda rngs: network(system.model, size, rngs=rngs))
    assert system.cost(size, 8, 4).parameters == blueprint.parameter_count


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("unified", {}),
        ("pegasus_pointer", {}),
        *((name, {"model.layers": 3, "model.embedding_dim": 6}) for name in NETWORKS),
        *((name, {"model.tied_output": True}) for name in NETWORKS),
    ],
)
def test_parameters_equal_the_guided_models(recipe, settings):
    system = override(RECIPES[recipe]("test", "absent").config, settings)
    network = NETWORKS.get(recipe) or {"unified": Unified}.get(recipe, CopyTransformer)
    blueprint = Blueprint(lambda rngs: network(system.model, 37, rngs=rngs))
    assert system.cost(37, 8, 4).parameters == blueprint.parameter_count


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("strass", {}),
        ("bertext", {"model.dim": 12}),
        *((name, {"model.frozen": on}) for name in ("bertext", "matchsum") for on in SWITCH),
    ],
)
def test_parameters_equal_the_models_over_an_encoder(recipe, settings):
    system = override(RECIPES[recipe]("test", "absent").config, settings)
    size = EncoderSize(Architecture(layers=2, dim=8, feedforward_dim=10, heads=2), 37)
    encoder = mock.Mock(dim=8, module=lambda rngs: Bert(*size, rngs=rngs))
    blueprint = Blueprint(system_task(system, encoder).init)
    assert system.cost_over(size, 8, 4).parameters == blueprint.parameter_count


def system_task(system, encoder):
    with mock.patch("sumlab_zoo.extractive.task.Encoder", return_value=encoder):
        return system.task(None, encoder=None, extractor=None)


def test_the_known_encoders_have_their_published_sizes_less_the_pooler():
    poolers = [size.dim * size.dim + size.dim for size in KNOWN.values()]
    sizes = [
        size.cost(1).parameters + more for size, more in zip(KNOWN.values(), poolers, strict=True)
    ]
    assert sizes == [22_713_216, 109_482_240, 124_645_632 - 2 * 768]  # RoBERTa skips two positions.


@pytest.mark.parametrize("recipe", NETWORKS)
def test_the_template_models_flops_equal_their_matrix_products(recipe):
    system = override(RECIPES[recipe]("test", "absent").config, {"model.layers": 2})
    count = getattr(system, "drawn", 1)
    batch = {"source": np.ones((1, 7), int), "templates": np.ones((1, count, 8), int)}
    batch |= {"source_length": np.array([7]), "template_length": np.full((1, count), 8)}

    def forward():
        model = NETWORKS[recipe](system.model, 31, rngs=nnx.Rngs(0))
        texts = model.read(batch, Dropout())
        return model.output_layer(model.force(*texts, np.ones((1, 5), int), Dropout()))

    # The output layer repeats its bias [31] over 5 steps by a product with ones, which is no part
    # of the model's arithmetic. The formula also has the saliency's one product with a matrix.
    counted = product_flops(jax.make_jaxpr(forward)().jaxpr) - 2 * 5 * 31
    assert system.cost(31, 7, 5).flops == counted + (recipe == "re3sum") * 2 * (8 * 8 + count * 8)


def test_pegasus_large_has_568_million_parameters():
    assert PegasusSystem(model=LARGE).cost(96_103, 512, 256).parameters // 10**6 == 568


def product_flops(jaxpr):
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * depth * equation.outvars[0].aval.size
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            total += equation.params.get("length", 1) * product_flops(inner)
    return total


def test_the_transformers_flops_equal_its_matrix_products():
    def forward():
        model = Transformer(SMALL.model, 31, rngs=nnx.Rngs(0))
        return model(np.ones((1, 7), int), np.array([7]), np.ones((1, 5), int))

    assert SMALL.cost(31, 7, 5).flops == product_flops(jax.make_jaxpr(forward)().jaxpr)


def test_the_pointer_generators_flops_at_the_papers_size():
    encoder = 400 * (2 * (128 + 256) * 1024 + 512 * 512) + 2 * 512 * 256
    decoder = 100 * (640 * 128 + (128 + 256) * 1024 + 512 * 512 + 768 * 256 + 1152)
    attention, output = 100 * 400 * (512 + 512), 100 * 256 * 50_000
    cost = PointerGeneratorSystem().cost(50_000, 400, 100)
    assert cost.flops == 2 * (encoder + decoder + attention + output) == 3_668_313_088


def test_masked_words_alone_cost_no_decoder():
    masked = override(SMALL, {"gaps": True, "gaps.preset": "mlm", "gaps.mlm_ratio": 0.25})
    layer = 8 * (4 * 8 * 8 + 2 * 8 * 12) + 2 * 8 * 8 * 8
    assert masked.cost(31, 8, 5).flops == 2 * (2 * layer + 2 * 8 * 31)


def test_rematerialising_keeps_the_layers_inputs_and_one_layers_insides():
    encoder = 7 * 7 * 8 + 2 * 2 * 7 * 7 + 2 * 7 * (8 + 12)
    decoder = 7 * 5 * 8 + 2 * 2 * 5 * 5 + (5 * 5 + 2 * 7) * 8 + 2 * 2 * 5 * 7 + 2 * 5 * (8 + 12)
    assert SMALL.cost(31, 7, 5).activations == 2 * encoder + 3 * decoder
    frugal = override(SMALL, {"training.rematerialize": True})
    assert frugal.cost(31, 7, 5).activations == (2 * 7 + 3 * 5) * 8 + decoder
