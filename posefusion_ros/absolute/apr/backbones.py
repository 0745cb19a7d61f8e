"""Image networks from timm and torchvision, with the first weights that the user chose."""

import logging
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from posefusion_ros.errors import PosefusionError
from posefusion_ros.extras import import_extra

LEVELS = 3
PRETRAINED, SMALL = "mobilenetv3_small_100.lamb_in1k", "test_resnet"
"""What `auto` means. From random weights, a ResNet of four thin blocks learns far more in the same time."""


class Backbone(nn.Module):
    """Any timm model with feature maps. It takes one channel of `size`, and gives its last LEVELS."""

    def __init__(self, name: str, weights: str, size: tuple[int, int]) -> None:
        super().__init__()
        timm = import_extra("timm", "train")
        if name != "auto" and not timm.is_model(name):
            raise PosefusionError(f"timm has no model named {name!r}; choose one of timm.list_models(pretrained=True)")
        # It warns that the weights of the classifier go unused.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)

        def build(pretrained: bool, file: str | None) -> nn.Module:
            self.name, self.pretrained = (PRETRAINED if pretrained else SMALL) if name == "auto" else name, pretrained
            options: dict[str, Any] = {"in_chans": 1, "pretrained_cfg_overlay": {"file": file} if file else None}
            # Transformers are built for one size of image, and some only for a square.
            self._side = max(size) if timm.get_pretrained_cfg(self.name).fixed_input_size else 0
            if self._side:
                options["img_size"] = self._side
            create = partial(timm.create_model, self.name, pretrained, features_only=True, **options)
            network: nn.Module = create()
            # timm accepts another network's file, and leaves what that lacks random.
            if file and not all(map(torch.equal, network.parameters(), create().parameters())):
                raise RuntimeError("some layers are missing")
            return network

        network: Any = _with_weights(build, PRETRAINED if name == "auto" else name, weights)
        self.network = network
        self.strides: list[int] = network.feature_info.reduction()[-LEVELS:]

    def forward(self, images: Tensor) -> list[Tensor]:
        if self._side:
            images = functional.interpolate(images, (self._side, self._side), mode="bilinear")
        channels_last = getattr(self.network, "output_fmt", "NCHW") == "NHWC"
        return [level.permute(0, 3, 1, 2) if channels_last else level for level in self.network(images)[-LEVELS:]]

    def freeze(self, share: float) -> None:
        layers = list(self.parameters())
        for layer in layers[: round(share * len(layers))]:
            layer.requires_grad_(False)


def googlenet(weights: str, auxiliary: bool) -> nn.Module:
    """Takes three channels from -1 to 1. Gives 1024 features, and in training those of the two side branches too."""
    models = import_extra("torchvision.models", "train")

    def build(pretrained: bool, file: str | None) -> nn.Module:
        network: nn.Module = models.GoogLeNet(init_weights=False, dropout=0.0, dropout_aux=0.0)
        if pretrained:
            fetch = models.GoogLeNet_Weights.IMAGENET1K_V1.get_state_dict
            network.load_state_dict(torch.load(file, "cpu", weights_only=True) if file else fetch(check_hash=True))
        return network

    network = _with_weights(build, "GoogLeNet", weights)
    for name in ("fc", "aux1.fc2", "aux2.fc2") if auxiliary else ("fc",):
        network.set_submodule(name, nn.Identity())
    if not auxiliary:
        network.aux_logits, network.aux1, network.aux2 = False, None, None  # type: ignore[assignment]
    return network


def _with_weights(build: Callable[[bool, str | None], nn.Module], name: str, weights: str) -> nn.Module:
    file = None if weights in ("auto", "imagenet", "random") else weights
    if file and not Path(file).is_file():
        raise PosefusionError(f"weights is {weights!r}; give auto, imagenet, random or the path of a file")
    if weights == "random":
        return build(False, None)
    try:
        return build(True, file)
    except (OSError, RuntimeError, pickle.UnpicklingError) as error:
        cause = f"{file} does not hold weights of {name}" if file else f"the ImageNet weights of {name} could not be fetched"
        if weights != "auto":
            raise PosefusionError(f"{cause} ({str(error)[:200]}); give --weights FILE or --weights random") from error
        logging.warning(f"{cause}, so it starts from random ones and learns more slowly; give --weights FILE to use a copy")
        return build(False, None)
