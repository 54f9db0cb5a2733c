import numpy as np
import pytest

from trunkline.agent.brains.bert import Bert


@pytest.mark.slow
def test_its_hidden_states_are_those_of_transformers(tmp_path):
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    shape = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    model = BertModel(BertConfig(vocab_size=50, intermediate_size=40, **shape)).eval()
    for parameter in model.parameters():
        parameter.detach().normal_(0, 0.5)
    model.save_pretrained(tmp_path)
    ids = np.random.default_rng(0).integers(50, size=(3, 7))
    wanted = model(torch.from_numpy(ids)).last_hidden_state.detach()
    np.testing.assert_allclose(Bert(tmp_path / "model.safetensors", 2, 3)(ids), wanted, atol=1e-4)
