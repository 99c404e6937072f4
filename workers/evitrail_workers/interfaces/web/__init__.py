"""The trace explorer and the HTML report: plain files, with no build step and no outside assets."""

from importlib.resources import files

STATIC = files(__name__) / "static"

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def page() -> dict[str, tuple[bytes, str]]:
    """Each file's body and media type, by its path on the server."""
    assets = {
        f"/static/{file.name}": (file.read_bytes(), _MEDIA_TYPES[suffix])
        for file in STATIC.iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _MEDIA_TYPES
    }
    return assets | {"/": ((STATIC / "index.html").read_bytes(), "text/html")}
