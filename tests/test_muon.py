import copy

import torch

from espnet_chunkwise.training.muon import Muon

SETTINGS = {"lr": 0.01, "weight_decay": 0.1}


def weights():
    torch.manual_seed(0)
    shapes = [(8, 24), (24, 8), (8, 24), (8,), (1, 8), (4, 1, 3, 3)]
    return [torch.randn(shape).requires_grad_() for shape in shapes]


def run(parameters, optimisers, seeds):
    for seed in seeds:
        torch.manual_seed(seed)
        for weight in parameters:
            weight.grad = torch.randn_like(weight)
        for optimiser in optimisers:
            optimiser.step()


def test_it_is_torchs_muon_for_matrices_and_adamw_for_the_rest():
    ours, theirs = weights(), weights()
    run(ours, [Muon(ours, **SETTINGS)], range(4))
    muon = torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **SETTINGS)
    run(theirs, [muon, torch.optim.AdamW(theirs[3:], **SETTINGS)], range(4))
    for start, own, other in zip(weights(), ours, theirs, strict=True):
        assert (own - other).norm() < 0.03 * (other - start).norm()  # bfloat16's rounding


def test_a_resumed_run_ends_alike():
    ours = weights()
    run(ours, [optimiser := Muon(ours, fused=True, **SETTINGS)], [0, 1])
    resumed = copy.deepcopy(ours)
    (second := Muon(resumed, fused=True)).load_state_dict(copy.deepcopy(optimiser.state_dict()))
    run(ours, [optimiser], [2, 3])
    run(resumed, [second], [2, 3])
    assert all(map(torch.equal, ours, resumed))


def test_a_step_that_the_loss_scaler_rejects_changes_nothing():
    ours, scaler = weights(), torch.amp.GradScaler("cpu")
    scaler.scale(sum(weight.sum() for weight in ours) * torch.inf).backward()
    scaler.unscale_(optimiser := Muon(ours, fused=True))
    scaler.step(optimiser)
    assert all(map(torch.equal, ours, weights()))
