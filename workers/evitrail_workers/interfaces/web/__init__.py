"""The explorer and the HTML report: plain files, with no build step and no outside assets."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page() -> dict[str, tuple[bytes, str]]:
    """Each file's body and media type, by its path on the server."""
    assets = {
        f"/static/{file.relative_to(STATIC).as_posix()}": (file.read_bytes(), media_type)
        for suffix, media_type in _MEDIA_TYPES.items()
        for file in STATIC.rglob(f"*{suffix}")
    }
    return assets | {"/": ((STATIC / "index.html").read_bytes(), "text/html")}
