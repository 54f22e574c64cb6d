"""The networks of networks.py that torchvision and timm do not have, at their usual sizes."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Bert(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        import transformers  # It takes seconds to load, and only this network needs it.

        super().__init__()
        config = transformers.BertConfig(
            hidden_size=width, num_hidden_layers=layers, intermediate_size=4 * width
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bert(tokens).last_hidden_state


def cyclegan() -> nn.Module:
    """The generator with nine residual blocks."""

    def reflected(inputs: int, outputs: int, size: int) -> nn.Module:
        return nn.Sequential(nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size))

    def activated(layer: nn.Module, width: int) -> nn.Module:
        return nn.Sequential(layer, nn.InstanceNorm2d(width), nn.ReLU())

    def block(width: int) -> nn.Module:
        first = activated(reflected(width, width, 3), width)
        return Residual(first, reflected(width, width, 3), nn.InstanceNorm2d(width))

    return nn.Sequential(
        activated(reflected(3, 64, 7), 64),
        *(activated(nn.Conv2d(n, 2 * n, 3, 2, 1), 2 * n) for n in (64, 128)),
        *(block(256) for _ in range(9)),
        *(activated(nn.ConvTranspose2d(2 * n, n, 3, 2, 1, output_padding=1), n) for n in (128, 64)),
        reflected(64, 3, 7),
        nn.Tanh(),
    )


def dcgan() -> nn.Module:
    """The generator of 64x64 pictures."""
    layers = [nn.ConvTranspose2d(100, 512, 4, bias=False)]
    for inputs, outputs in pairwise((512, 256, 128, 64, 3)):
        grow = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), grow]
    return nn.Sequential(*layers, nn.Tanh())


class VocoderStage(nn.Module):
    """Upsamples, then averages three stacks of dilated residual blocks."""

    def __init__(self, width: int, stride: int) -> None:
        def conv(size: int, dilation: int) -> nn.Module:
            layer = nn.Conv1d(width, width, size, padding=size // 2 * dilation, dilation=dilation)
            return nn.Sequential(nn.LeakyReLU(0.1), layer)

        super().__init__()
        grow = nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)
        self.grow = nn.Sequential(nn.LeakyReLU(0.1), grow)
        self.stacks = nn.ModuleList(
            nn.Sequential(*(Residual(conv(size, step), conv(size, 1)) for step in (1, 3, 5)))
            for size in (3, 7, 11)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.grow(x)
        short, medium, long = (stack(x) for stack in self.stacks)
        return (short + medium + long) / 3


def hifigan() -> nn.Module:
    """The V1 generator, which makes 256 samples from each frame of 80 mel bands."""
    return nn.Sequential(
        nn.Conv1d(80, 512, 7, padding=3),
        *map(VocoderStage, (256, 128, 64, 32), (8, 8, 2, 2)),
        nn.LeakyReLU(),
        nn.Conv1d(32, 1, 7, padding=3),
        nn.Tanh(),
    )


def small_edsr() -> nn.Module:
    """Doubles a picture's sides, with four residual blocks of 12 channels."""

    def conv(inputs: int, outputs: int) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    blocks = (Residual(conv(12, 12), nn.ReLU(), conv(12, 12)) for _ in range(4))
    return nn.Sequential(
        conv(3, 12), Residual(*blocks, conv(12, 12)), conv(12, 48), nn.PixelShuffle(2), conv(12, 3)
    )


class UNet3d(nn.Module):
    """One level of a U-Net in nnU-Net's style, with the levels below inside it."""

    def __init__(self, inputs: int, widths: tuple[int, ...], stride: int = 1) -> None:
        def conv(channels: int, step: int = 1) -> nn.Module:
            norm = nn.InstanceNorm3d(width, affine=True)
            return nn.Sequential(nn.Conv3d(channels, width, 3, step, 1), norm, nn.LeakyReLU())

        super().__init__()
        width, lower = widths[0], widths[1:]
        self.encode = nn.Sequential(conv(inputs, stride), conv(width))
        self.below = None
        if lower:
            grow = nn.ConvTranspose3d(lower[0], width, 2, 2)
            self.below = nn.Sequential(UNet3d(width, lower, stride=2), grow)
            self.decode = nn.Sequential(conv(2 * width), conv(width))

    def forward(self, x: Tensor) -> Tensor:
        x = self.encode(x)
        return x if self.below is None else self.decode(torch.cat([x, self.below(x)], 1))


def unet3d() -> nn.Module:
    return nn.Sequential(UNet3d(1, (32, 64, 128, 256)), nn.Conv3d(32, 3, 1))


def yolo_conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class C2f(nn.Module):
    """Splits in two, passes one half down a chain, and concatenates everything on the way."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, *, add: bool = False) -> None:
        super().__init__()
        half, block = outputs // 2, Residual if add else nn.Sequential
        self.enter = yolo_conv(inputs, outputs, 1)
        self.chain = nn.ModuleList(
            block(yolo_conv(half, half), yolo_conv(half, half)) for _ in range(depth)
        )
        self.leave = yolo_conv((2 + depth) * half, outputs, 1)
        self.half_width = half

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split(self.half_width, 1))
        for block in self.chain:
            parts.append(block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = yolo_conv(width, width // 2, 1), yolo_conv(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):
    """YOLOv8n's layers. Each anchor gets four distances, in cells, and the classes' scores."""

    BINS = 16
    CLASSES = 80

    def __init__(self) -> None:
        def stage(width: int, depth: int) -> nn.Module:
            shrink = yolo_conv(width // 2, width, stride=2)
            return nn.Sequential(shrink, C2f(width, width, depth, add=True))

        def heads(width: int) -> nn.Module:
            return nn.ModuleList(
                nn.Sequential(
                    yolo_conv(inputs, width), yolo_conv(width, width), nn.Conv2d(width, width, 1)
                )
                for inputs in (64, 128, 256)
            )

        super().__init__()
        self.to_p3 = nn.Sequential(yolo_conv(3, 16, stride=2), stage(32, 1), stage(64, 2))
        self.to_p4 = stage(128, 2)
        self.to_p5 = nn.Sequential(stage(256, 1), PoolPyramid(256))
        self.grow = nn.Upsample(scale_factor=2)
        self.top_down = nn.ModuleList([C2f(384, 128), C2f(192, 64)])
        self.shrink = nn.ModuleList(yolo_conv(width, width, stride=2) for width in (64, 128))
        self.bottom_up = nn.ModuleList([C2f(192, 128), C2f(384, 256)])
        self.boxes, self.classes = heads(4 * self.BINS), heads(self.CLASSES)
        self.distance = nn.Conv2d(self.BINS, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.to_p3(x)
        p4 = self.to_p4(p3)
        p5 = self.to_p5(p4)
        p4 = self.top_down[0](torch.cat([self.grow(p5), p4], 1))
        p3 = self.top_down[1](torch.cat([self.grow(p4), p3], 1))
        p4 = self.bottom_up[0](torch.cat([self.shrink[0](p3), p4], 1))
        p5 = self.bottom_up[1](torch.cat([self.shrink[1](p4), p5], 1))
        levels = [
            torch.cat([boxes(level), classes(level)], 1).flatten(2)
            for level, boxes, classes in zip((p3, p4, p5), self.boxes, self.classes, strict=True)
        ]
        bins, scores = torch.cat(levels, 2).split([4 * self.BINS, self.CLASSES], 1)
        bins = bins.reshape(x.shape[0], 4, self.BINS, -1).transpose(1, 2).softmax(1)
        return torch.cat([self.distance(bins).flatten(1, 2), scores.sigmoid()], 1)


class Tagger(nn.Module):
    """A recurrent network, and a linear layer on each of its steps."""

    def __init__(self, recurrent: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.head = nn.Linear(recurrent.hidden_size * (1 + recurrent.bidirectional), outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.recurrent(x)[0])


def stacked_gru() -> nn.Module:
    """A mask for noise suppression, over the 257 bins of each frame."""
    return nn.Sequential(Tagger(nn.GRU(257, 400, 3, batch_first=True), 257), nn.Sigmoid())


class Crnn(nn.Module):
    """Reads a line of text 32 pixels high: seven convolutions, then two bidirectional LSTMs."""

    def __init__(self) -> None:
        def conv(inputs: int, outputs: int, size: int = 3, padding: int = 1) -> nn.Module:
            layer = nn.Conv2d(inputs, outputs, size, padding=padding)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())

        super().__init__()
        halve, halve_height = nn.MaxPool2d(2), nn.MaxPool2d(2, (2, 1), (0, 1))
        self.features = nn.Sequential(
            *(conv(1, 64), halve),
            *(conv(64, 128), halve),
            *(conv(128, 256), conv(256, 256), halve_height),
            *(conv(256, 512), conv(512, 512), halve_height),
            conv(512, 512, 2, 0),
        )
        self.read = nn.Sequential(
            Tagger(nn.LSTM(512, 256, bidirectional=True), 256),
            Tagger(nn.LSTM(256, 256, bidirectional=True), 37),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.read(self.features(x).flatten(1, 2).permute(2, 0, 1))
