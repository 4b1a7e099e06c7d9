"""The window of `--show`."""

import subprocess
import sys

import cv2
import numpy as np

_ESCAPE_KEY = 27
_QUIT_KEYS = (ord("q"), _ESCAPE_KEY)
_MAX_INITIAL_HEIGHT = 720  # Pixels.


def has_display() -> bool:
    """Return whether OpenCV can open a window. The probe is a subprocess, because Qt aborts without a display."""
    probe = subprocess.run([sys.executable, "-c", "import cv2; cv2.namedWindow('rtl')"], capture_output=True)
    return probe.returncode == 0


class PreviewWindow:
    """A resizable window named `title`, which opens with its first image."""

    def __init__(self, title: str) -> None:
        self._title = title.encode("ascii", "replace").decode()
        self._is_open = False

    def show_image(self, image: np.ndarray) -> bool:
        """Show a BGR image. Return False if the user pressed q or Escape, or closed the window."""
        if not self._is_open:
            height, width = image.shape[:2]
            scale = min(_MAX_INITIAL_HEIGHT / height, 1)
            cv2.namedWindow(self._title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            cv2.resizeWindow(self._title, round(width * scale), round(height * scale))
            self._is_open = True
        cv2.imshow(self._title, image)
        key = cv2.waitKey(1) & 0xFF
        return key not in _QUIT_KEYS and cv2.getWindowProperty(self._title, cv2.WND_PROP_VISIBLE) != 0

    def close(self) -> None:
        """Close the window if it was opened."""
        if self._is_open:
            cv2.destroyAllWindows()
            cv2.waitKey(1)
