"""A surface that scenes paint in their own units, with y upward. It needs only Pillow."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

Color: TypeAlias = str | tuple[int, int, int]  # a CSS name, "#rrggbb", or bytes of red, green and blue

_OVERSAMPLING = 2  # Pillow draws with hard edges, so we paint larger and then shrink.


class Canvas:
    def __init__(self, width: int = 640, height: int = 400, background: Color = "#1c2331") -> None:
        self._image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), background)
        self._pen = ImageDraw.Draw(self._image)
        self.view(-1, -1, 1, 1)

    def view(self, left: float, bottom: float, right: float, top: float) -> None:
        """Fits this part of the world to the picture, for all that is painted afterwards."""
        self._scale = min(self._image.width / (right - left), self._image.height / (top - bottom))
        self._centre = np.array([left + right, bottom + top]) / 2

    def circle(self, centre: ArrayLike, radius: float, color: Color) -> None:
        (x, y), size = self._pixels([centre])[0], abs(radius) * self._scale
        self._pen.ellipse((x - size, y - size, x + size, y + size), color)

    def box(self, centre: ArrayLike, size: ArrayLike, color: Color) -> None:
        corners = np.multiply([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)], size)
        self.polygon(list(np.add(corners, centre)), color)

    def polygon(self, points: Sequence[ArrayLike], color: Color) -> None:
        self._pen.polygon(self._pixels(points), color)

    def line(self, start: ArrayLike, end: ArrayLike, color: Color, width: float = 0) -> None:
        self._pen.line(self._pixels([start, end]), color, max(round(width * self._scale), _OVERSAMPLING))

    def text(self, centre: ArrayLike, text: str, color: Color = "white", points: int = 16) -> None:
        font = ImageFont.load_default(points * _OVERSAMPLING)
        self._pen.text(self._pixels([centre])[0], text, color, font, anchor="mm")

    def picture(self) -> Image.Image:
        return self._image.reduce(_OVERSAMPLING)

    def _pixels(self, points: Sequence[ArrayLike]) -> list[tuple[float, float]]:
        offsets = (np.array(points, float) - self._centre) * self._scale
        return [(self._image.width / 2 + x, self._image.height / 2 - y) for x, y in offsets.tolist()]
