"""The networks of the RTL and Siamese papers, and ResNets with residual units.

Every builder takes the arguments of torchreid's model factory: `num_classes`, the number of training identities;
`loss`, which selects the output in training mode; and `pretrained`. Further keywords, such as `use_gpu`, are ignored.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import models
from torchvision.models import vgg

from ..core.images import IMAGENET_MEAN, IMAGENET_STD
from . import winograd
from .attention import AttentionHead
from .heads import PartHeads, StripeHead
from .network import ReidNetwork, truncate_model
from .pretrained import Pretrained, load_pretrained_base
from .residual import add_residual_units

# Indices in VGG16's `features`.
POOL1_INDEX = 4
POOL4_INDEX = 23
POOL5_INDEX = 30
VGG_UNIT_INDICES = (11, 13, 15, 18, 20, 22, 25, 27, 29, POOL5_INDEX)  # The ReLUs of conv3_1 to conv5_3, and pool5.
VGG_PART_COUNT = 7


class RtlVgg16(ReidNetwork):
    """The network of "Residual Transfer Learning for Multiple Object Tracking".

    It is VGG16 without pool1, with ten residual units and seven part heads. Inputs are resized to 128x64.
    The `small` variant is for CPUs: it runs at 64x32, a quarter of the compute, and has batch-normalized heads.
    """

    taps = ("pool4", "pool5", "fc7")

    def __init__(
        self, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, small: bool = False, **_: object
    ) -> None:
        layers = vgg.make_layers(vgg.cfgs["D"])
        layers[POOL1_INDEX] = nn.Identity()
        # Both poolings give the paper's 7x3 map.
        layers[POOL5_INDEX] = nn.MaxPool2d(2, stride=1) if small else nn.MaxPool2d(3, stride=2)
        for index, layer in enumerate(layers):
            if isinstance(layer, nn.Conv2d) and index > 0:  # Winograd is no faster with three input channels.
                layers[index] = winograd.Conv2d(layer.in_channels, layer.out_channels)
        for layer in layers:
            if isinstance(layer, nn.Conv2d):  # With the default initialization, activations vanish over 13 layers.
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        base = nn.Sequential(OrderedDict(features=layers))
        load_pretrained_base(base, "timm/vgg16.tv_in1k", pretrained)
        add_residual_units(base, [f"features.{index}" for index in VGG_UNIT_INDICES], (32, 32))
        head = PartHeads(num_classes, VGG_PART_COUNT, batch_norm=small)
        super().__init__(base, head, loss, (64, 32) if small else (128, 64))

    def compute_feature_maps(self, images: Tensor) -> Tensor:
        """Return the output of pool5, or of pool4 in eval mode at that tap."""
        if images.shape[2:] != self.input_size:
            images = F.interpolate(images, self.input_size, mode="bilinear", antialias=True)
        last_index = POOL4_INDEX if self.tap == "pool4" and not self.training else POOL5_INDEX
        feature_maps = images
        for layer in list(self.base.get_submodule("features").children())[: last_index + 1]:
            feature_maps = layer(feature_maps)
        return feature_maps


class RtlResnet18(ReidNetwork):
    """ResNet-18 up to layer3 with six residual units, three stripes and a 512-dimensional embedding."""

    def __init__(self, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, **_: object) -> None:
        base = truncate_model(models.resnet18(), "layer3")
        load_pretrained_base(base, "timm/resnet18.tv_in1k", pretrained)
        add_residual_units(base, [f"layer{layer}.{block}" for layer in (1, 2, 3) for block in (0, 1)])
        super().__init__(base, StripeHead(num_classes, 128 + 256, stripes=3, width=512), loss, (96, 32))

    def compute_feature_maps(self, images: Tensor) -> Tensor:
        """Concatenate layer2 and layer3. The color and texture features of layer2 transfer better across cameras."""
        *earlier_layers, layer3 = self.base
        feature_maps = images
        for layer in earlier_layers:
            feature_maps = layer(feature_maps)
        return torch.cat([F.avg_pool2d(feature_maps, 2, ceil_mode=True), layer3(feature_maps)], 1)


class RtlResnet18Parts(ReidNetwork):
    """The bundled embedder's network: ResNet-18 up to layer2 with four residual units and an `AttentionHead`.

    Inputs are resized to 96x40.
    """

    has_single_feature_map = False

    def __init__(self, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, **_: object) -> None:
        base = truncate_model(models.resnet18(), "layer2")
        load_pretrained_base(base, "timm/resnet18.tv_in1k", pretrained)
        add_residual_units(base, [f"layer{layer}.{block}" for layer in (1, 2) for block in (0, 1)])
        super().__init__(base, AttentionHead(num_classes, (64, 128), (24, 10)), loss, (96, 40))

    def compute_feature_maps(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gamma-corrected images in 0..1, and the outputs of layer1 and layer2."""
        if images.shape[2:] != self.input_size:
            images = F.interpolate(images, self.input_size, mode="bilinear")
        mean, std = _get_imagenet_statistics(images)
        corrected_images = (images * std + mean).clamp(min=0).sqrt()  # A gamma of 0.5 separates dark clothing.
        *earlier_layers, layer2 = self.base
        feature_maps = (corrected_images - 0.6) * 4.5
        for layer in earlier_layers:
            feature_maps = layer(feature_maps)
        return corrected_images, feature_maps, layer2(feature_maps)


def build_rtl_resnet50(
    num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, **_: object
) -> ReidNetwork:
    """Build ResNet-50 with thirteen residual units, two stripes and a 512-dimensional embedding."""
    base = truncate_model(models.resnet50(), "layer4")
    load_pretrained_base(base, "timm/resnet50.a1_in1k", pretrained)
    block_counts = {"layer2": 4, "layer3": 6, "layer4": 3}
    add_residual_units(base, [f"{layer}.{block}" for layer, count in block_counts.items() for block in range(count)])
    return ReidNetwork(base, StripeHead(num_classes, 2048, stripes=2, width=512), loss, (256, 128))


class InceptionInput(nn.Module):
    """Converts ImageNet-normalized images to the range -1..1, as torchvision's `transform_input` does.

    It is a layer instead of a flag, so that it also applies when a checkpoint is loaded with `pretrained=False`.
    """

    def forward(self, images: Tensor) -> Tensor:
        mean, std = _get_imagenet_statistics(images)
        return images * (2 * std) + (2 * mean - 1)


def build_siamese_googlenet(
    num_classes: int, loss: str = "contrastive", pretrained: Pretrained = True, **_: object
) -> ReidNetwork:
    """Build GoogLeNet without its classifier. The embedding has 1,024 dimensions."""
    base = _build_siamese_branch(models.googlenet(aux_logits=False, init_weights=False), "inception5b")
    load_pretrained_base(base, models.GoogLeNet_Weights.IMAGENET1K_V1.url, pretrained)
    return ReidNetwork(base, StripeHead(num_classes, 1024), loss, (128, 64))


def build_siamese_inception_v3(
    num_classes: int, loss: str = "contrastive", pretrained: Pretrained = True, small: bool = False, **_: object
) -> ReidNetwork:
    """Build Inception v3 without its classifier. The embedding has 2,048 dimensions, and the minimum input is 75x75.

    The `small` variant ends after three Inception blocks, with 288 dimensions. Deeper blocks encode the object
    category, and a few hundred identities are too few to retrain them.
    """
    last_layer_name, channel_count = ("Mixed_5d", 288) if small else ("Mixed_7c", 2048)
    base = _build_siamese_branch(models.inception_v3(aux_logits=False, init_weights=False), last_layer_name)
    load_pretrained_base(base, "timm/inception_v3.tv_in1k", pretrained)
    return ReidNetwork(base, StripeHead(num_classes, channel_count), loss, (139, 75))


def _build_siamese_branch(model: nn.Module, last_layer_name: str) -> nn.Sequential:
    """Build one branch, which serves as both because the branches share their weights."""
    layers = truncate_model(model, last_layer_name).named_children()
    return nn.Sequential(OrderedDict([("input", InceptionInput()), *layers]))


def _get_imagenet_statistics(images: Tensor) -> Tensor:
    """Return the ImageNet mean and standard deviation as a (2, 3, 1, 1) tensor on the device of `images`."""
    return torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=images.device)[..., None, None]
