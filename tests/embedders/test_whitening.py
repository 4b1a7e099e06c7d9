import torch

from rtl_plugin.embedders.whitening import fit_whitening


def test_whitening_suppresses_direction_of_within_identity_variance():
    generator = torch.Generator().manual_seed(0)
    person_ids = torch.arange(50).repeat(10)
    features = torch.randn(50, 8, generator=generator)[person_ids] + 0.1 * torch.randn(500, 8, generator=generator)
    features[:, 0] += 5 * torch.randn(500, generator=generator)
    input_weights = fit_whitening(features, person_ids, 8).norm(dim=0)
    assert input_weights[0] < input_weights[1:].min() / 2
