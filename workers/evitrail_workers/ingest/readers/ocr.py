"""Recognises the text in a picture of a page, with the `tesseract` on PATH."""

import os
import re
import shutil
import subprocess

import numpy as np

from evitrail.errors import InvalidInput

from .deskew import deskewed

MAX_PAGES = 2_000
_SECONDS_A_PAGE = 300
# In a row of its TSV, the confidence and then the word.
_SURE_WORD = re.compile(rb"\t(?:[89]\d|100)(?:\.\d+)?\t\S+$", re.MULTILINE)


def is_available() -> bool:
    return shutil.which("tesseract") is not None


def language() -> str:
    return os.environ.get("EVITRAIL_OCR_LANGUAGE") or "eng"


def recognise(grey: np.ndarray, dpi: int) -> bytes:
    """A PDF that has each word where it stands in the picture, so that its layout can be read."""
    return _read(deskewed(_upright(grey, dpi)), dpi, "pdf")


def _upright(grey: np.ndarray, dpi: int) -> np.ndarray:
    """Detection fails on a page with few words, and may err, so a reading must confirm a turn."""
    detected = _tesseract(grey, dpi, "--psm", "0", "-l", "osd").stdout
    if not (degrees := re.search(rb"Rotate: (90|180|270)", detected)):
        return grey
    turned = np.rot90(grey, -int(degrees[1]) // 90)
    before, after = (len(_SURE_WORD.findall(_read(each, dpi, "tsv"))) for each in (grey, turned))
    # Words that run down a page are recognised about as well, but lose their order.
    return turned if after >= 0.9 * before else grey


def _read(grey: np.ndarray, dpi: int, output: str) -> bytes:
    options = ["-l", language(), "-c", "textonly_pdf=1", "-c", f"tessedit_create_{output}=1"]
    done = _tesseract(grey, dpi, *options)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise InvalidInput(f"has a scan on which tesseract failed: {cause[:500]}")
    return done.stdout


def _tesseract(grey: np.ndarray, dpi: int, *options: str) -> "subprocess.CompletedProcess[bytes]":
    height, width = grey.shape
    try:
        return subprocess.run(
            ["tesseract", "-", "-", "--dpi", str(dpi), *options],
            input=b"P5 %d %d 255\n" % (width, height) + grey.tobytes(),
            capture_output=True,
            timeout=_SECONDS_A_PAGE,
            # Its threads spin while they wait, which is far slower on a busy machine.
            env={**os.environ, "OMP_THREAD_LIMIT": "1"},
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(f"has a scan that took tesseract over {_SECONDS_A_PAGE} s") from None
