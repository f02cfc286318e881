"""HTML templates, by their paths in the package. Every value is made printable, and escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from gimv._display.text import printable

template = Environment(
    loader=PackageLoader("gimv", ""),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
).get_template
