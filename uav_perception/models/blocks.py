"""Layers that the architectures share."""

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        normed: Tensor = self.norm(self.conv(features))
        return normed.relu()


def fold_norms(net: nn.Module) -> nn.Module:
    """Fold each batch norm into its convolution, in place, as exported models have it."""
    for block in list(net.eval().modules()):
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    return net
