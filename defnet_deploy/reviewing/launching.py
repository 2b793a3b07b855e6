"""Opens the link in the user's browser."""

import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def has_desktop() -> bool:
    has_display = sys.platform in ("win32", "darwin") or not {"DISPLAY", "WAYLAND_DISPLAY"}.isdisjoint(os.environ)
    return has_display and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ


@contextmanager
def opened_in_browser(link: str) -> Iterator[None]:
    """Every user can read a browser's command line, so the token goes through a private file that leads on."""
    # A browser from a snap, as Ubuntu's Firefox is, sees neither the temporary folder nor hidden ones at home.
    place = Path.home() if sys.platform == "linux" and os.access(Path.home(), os.W_OK) else None
    with TemporaryDirectory(prefix="defnet-review-", dir=place) as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">', encoding="utf-8")
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield
