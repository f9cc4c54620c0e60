"""The test of causality catches a faint peek ahead, and passes honest models."""

import pytest
import torch
from foreign.small_models import mixtral
from torch import nn

from gramgap.flows import api
from gramgap.models.checking.causality import require_causal
from gramgap.models.foreign import Foreign


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("where", "budget"),
    [(slice(None), 0), (slice(7, None, 8), 0), (slice(100, None), 0), (63, 0), (198, 0), (137, 1 << 19)],
)
def test_a_faint_peek_one_token_ahead_is_caught(dtype, where, budget):
    table, strength = torch.randn(50, 8).to(dtype), torch.zeros(200, 1, dtype=dtype)
    strength[where] = 0.05

    def peeking(ids):
        return table[ids] + strength[: ids.shape[1]] * table[ids].roll(-1, 1)

    with pytest.raises(api.GramgapError, match="not causal"):
        require_causal(peeking, torch.randint(50, (200,)), budget=budget)


@pytest.mark.parametrize("over", [(1,), (0, 1)])
def test_a_statistic_of_later_tokens_is_caught(over):
    table = torch.randn(50, 8)
    with pytest.raises(api.GramgapError, match="not causal"):
        require_causal(lambda ids: table[ids] - table[ids].mean(over, keepdim=True), torch.randint(50, (64,)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_honest_models_pass_and_no_random_number_is_drawn(dtype):
    experts, table, ids = Foreign(mixtral().to(dtype)), torch.randn(50, 8), torch.randint(50, (64,))
    noise, before = torch.Generator().manual_seed(0), torch.get_rng_state()

    def rounding(ids):
        return (table[ids] * (1 + 1e-4 * torch.randn(*ids.shape, 8, generator=noise))).to(dtype)

    def dropping(ids):
        return nn.functional.dropout(table[ids].cumsum(1)).index_fill(2, torch.tensor(0), -torch.inf)

    for model in experts.logits, rounding, dropping:
        require_causal(model, ids)
    assert torch.equal(torch.get_rng_state(), before)
