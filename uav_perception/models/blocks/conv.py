"""Convolution with its norm and activation."""

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class ConvBlock(nn.Module):
    """Convolution, batch norm and activation. Odd kernels keep the size, unless `padding` says."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        size: int | tuple[int, int] = 3,
        stride: int = 1,
        groups: int = 1,
        padding: int | tuple[int, int] | None = None,
        activation: type[nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__()
        if padding is None:
            padding = (size - 1) // 2 if isinstance(size, int) else 0
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = activation()

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.activation(self.norm(self.conv(features)))
        return result


def pointwise(inputs: int, outputs: int, *, linear: bool = False) -> ConvBlock:
    return ConvBlock(inputs, outputs, size=1, activation=nn.Identity if linear else nn.SiLU)


def relu_block(inputs: int, outputs: int, *, stride: int = 1) -> ConvBlock:
    return ConvBlock(inputs, outputs, stride=stride, activation=nn.ReLU)


def fold_norms(net: nn.Module) -> nn.Module:
    """Fold each batch norm into its convolution, in place, as exported models have it."""
    for block in list(net.eval().modules()):
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    return net
