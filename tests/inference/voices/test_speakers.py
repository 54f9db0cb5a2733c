import pytest

from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.speakers import stock_speakers

NAMED = {"voice.name": "leo", "agents.a.voice": "Tara"}


@pytest.mark.parametrize(
    "model",
    [
        "unsloth/orpheus-3b-0.1-ft",
        "canopylabs/orpheus-tts-0.1-finetune-prod",
        "/models/orpheus-3b-0.1-ft-Q4_K_M.gguf",
    ],
)
def test_the_stock_orpheus_has_only_its_eight_speakers(model):
    with pytest.raises(TrunklineError, match=r"agents\.a\.voice: .*'Tara'.* dan, jess, .*, zoe\."):
        stock_speakers(model, NAMED)


@pytest.mark.parametrize("model", ["acme/orpheus-3b-0.1-ft-hindi", "orpheus-3b-0.1-ft/tuned", "x"])
def test_a_fine_tune_may_have_any(model):
    assert stock_speakers(model, NAMED) is None
