"""A window with a keyboard. It is the only part of the SDK that needs pygame."""

import os

from PIL import Image

from drillyard.errors import SceneError


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        try:
            import pygame
        except ModuleNotFoundError:
            raise SceneError(
                'A window needs pygame. Get it with: pip install "drillyard[scenes]", or use --save FILE.gif.'
            ) from None
        self._pygame, self._held = pygame, set[str]()
        try:
            pygame.display.init()
            self._screen = pygame.display.set_mode(size)
        except pygame.error as error:
            raise SceneError(f"Cannot open a window ({error}). Use --save FILE.gif instead.") from None
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            self.close()  # SDL falls back to a window that no one can see.
            raise SceneError("There is no display to open a window on. Use --save FILE.gif instead.")
        pygame.display.set_caption(title)
        self._clock = pygame.time.Clock()

    def show(self, picture: Image.Image, seconds: float) -> set[str] | None:
        """Shows a picture for a while. Returns the keys that were down meanwhile, or None if the user has quit."""
        pygame = self._pygame
        self._screen.blit(pygame.image.frombytes(picture.tobytes(), picture.size, "RGB"), (0, 0))
        pygame.display.flip()
        self._clock.tick(1 / seconds if seconds else 0)
        tapped = set()  # A key that goes down and up between two steps still counts once.
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                return None
            if event.type == pygame.KEYDOWN:
                tapped.add(name := pygame.key.name(event.key))
                self._held.add(name)
            elif event.type == pygame.KEYUP:
                self._held.discard(pygame.key.name(event.key))
        return None if "escape" in tapped else tapped | self._held

    def close(self) -> None:
        self._pygame.display.quit()
