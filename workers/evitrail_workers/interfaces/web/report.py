"""`eval --html`: the report as one file, drawn with the explorer's charts."""

import base64
import hashlib
import re
from pathlib import Path

import msgspec

from evitrail_workers.diagnosis.eval.report import Report
from evitrail_workers.interfaces.web import STATIC

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.*)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>Evitrail evaluation</title>
<style>{style}</style>
</head>
<body>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def write_report(report: Report, path: str | Path) -> None:
    style = "\n".join(_text(STATIC / "styles" / name) for name in ("base.css", "charts.css"))
    script = _bundled(STATIC / "report" / "report.js", set())
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no `<` in it, the data can't end its element or open a comment.
    data = msgspec.json.encode(report).decode().replace("<", "\\u003c")
    page = _PAGE.format(policy=policy, style=style, data=data, script=script)
    Path(path).write_text(page, encoding="utf-8", newline="\n")


def _bundled(module: Path, included: set[Path]) -> str:
    """The module with its imports written out in place. All share one scope."""
    if module in included:
        return ""
    included.add(module)

    def written_out(statement: re.Match[str]) -> str:
        return _bundled((module.parent / statement[1]).resolve(), included)

    return _IMPORT.sub(written_out, _EXPORT.sub("", _text(module)))


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
