from unittest.mock import Mock

import pytest
import torch
from torch.nn import functional as F

from rtl_plugin.models import winograd


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return winograd.Conv2d(5, 7).requires_grad_(False)


@pytest.fixture
def convolve_spy(monkeypatch):
    spy = Mock(wraps=winograd.convolve_maps)
    monkeypatch.setattr(winograd, "convolve_maps", spy)
    return spy


def convolve_directly(layer, feature_maps):
    return F.conv2d(feature_maps, layer.weight, layer.bias, padding=1)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(1, 5, 4, 4), (70, 5, 8, 4), (2, 5, 64, 36)])
def test_output_and_gradient_equal_direct_convolution(layer, convolve_spy, shape, memory_format):
    feature_maps = torch.randn(shape).contiguous(memory_format=memory_format).requires_grad_()
    output = layer(feature_maps)
    expected_output = convolve_directly(layer, feature_maps)
    output_gradient = torch.randn_like(expected_output)
    gradient = torch.autograd.grad(output, feature_maps, output_gradient)
    expected_gradient = torch.autograd.grad(expected_output, feature_maps, output_gradient)
    assert convolve_spy.call_count == 2
    torch.testing.assert_close(output, expected_output, atol=1e-4, rtol=0)
    torch.testing.assert_close(gradient, expected_gradient, atol=1e-4, rtol=0)


def test_changed_weight_invalidates_cached_kernels(layer):
    feature_maps = torch.randn(1, 5, 4, 4)
    layer(feature_maps)
    layer.weight.data.mul_(2)
    torch.testing.assert_close(layer(feature_maps), convolve_directly(layer, feature_maps), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("batch_size", "height"), [(1, 7), (0, 4)])
def test_unsupported_shape_uses_direct_convolution(layer, convolve_spy, batch_size, height):
    assert layer(torch.randn(batch_size, 5, height, 4)).shape == (batch_size, 7, height, 4)
    assert not convolve_spy.called


def test_autocast_uses_direct_convolution(layer, convolve_spy):
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(torch.randn(1, 5, 4, 4)).dtype == torch.bfloat16
    assert not convolve_spy.called


def test_trainable_layer_uses_direct_convolution(layer, convolve_spy):
    layer.requires_grad_()(torch.randn(1, 5, 4, 4)).sum().backward()
    assert layer.weight.grad.any()
    assert not convolve_spy.called
