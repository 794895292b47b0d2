"""What the results of the meter and of the virtual GPU share."""

import html
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

Result = TypeVar("Result")

# Without it, a link to a section would load the notebook itself into the frame.
_BASE = '<head><base href="about:srcdoc">'
_FRAME_STYLE = "width:100%;height:720px;border:1px solid #8884;border-radius:8px;resize:vertical"


@dataclass(frozen=True, kw_only=True)
class Report:
    """A result with a page, which Jupyter shows inline. `html` is the whole page, or empty if there is none."""

    html: str = field(default="", repr=False, compare=False)

    def _repr_html_(self) -> str | None:
        if not self.html:
            return None
        # The sandbox keeps the page's styles and scripts apart from the notebook's.
        page = html.escape(self.html.replace("<head>", _BASE, 1))
        return f'<iframe title="Ridge report" sandbox="allow-scripts" style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'


def from_json(kind: type[Result], data: dict[str, Any], **others: Any) -> Result:
    """The dataclass with each field from the key of its name, and the whole object in `data` if it has that field."""
    values = {**data, "data": data, **others}
    return kind(**{each.name: values.get(each.name) for each in fields(kind)})  # type: ignore[arg-type]
