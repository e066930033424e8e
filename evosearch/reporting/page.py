"""One HTML page that needs no network, no script and no other file."""

import base64
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from evosearch.reporting import plotting

_PIECE = re.compile(r"[^._]+\.|.{3,}?[._]|.+", re.DOTALL)
"""A long key may wrap after each of these."""


def write(template: str, path: Path, **context: Any) -> None:
    environment = Environment(
        loader=PackageLoader("evosearch.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["pieces"] = _PIECE.findall
    html = environment.get_template(template).render(now=datetime.now().astimezone(), **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8")


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embed(drawn: dict[str, Figure]) -> dict[str, str]:
    return {name: data_uri("svg+xml", plotting.svg(figure)) for name, figure in drawn.items()}
