"""Recognises the text in a picture of a page, with the `tesseract` on PATH."""

import os
import shutil
import subprocess

import numpy as np

from evitrail.errors import InvalidInput

MAX_PAGES = 2_000
_SECONDS_A_PAGE = 300


def is_available() -> bool:
    return shutil.which("tesseract") is not None


def language() -> str:
    return os.environ.get("EVITRAIL_OCR_LANGUAGE") or "eng"


def recognise(grey: np.ndarray, dpi: int) -> bytes:
    """A PDF that has each word where it stands in the picture, so that its layout can be read."""
    height, width = grey.shape
    command = ["tesseract", "-", "-", "--dpi", str(dpi), "-c", "textonly_pdf=1"]
    try:
        done = subprocess.run(
            [*command, "-l", language(), "-c", "tessedit_create_pdf=1"],
            input=b"P5 %d %d 255\n" % (width, height) + grey.tobytes(),
            capture_output=True,
            timeout=_SECONDS_A_PAGE,
            # Its threads spin while they wait, which is far slower on a busy machine.
            env={**os.environ, "OMP_THREAD_LIMIT": "1"},
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(f"has a scan that took tesseract over {_SECONDS_A_PAGE} s") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise InvalidInput(f"has a scan on which tesseract failed: {cause[:500]}")
    return done.stdout
