"""Lays the page out with bokeh, and keeps it up to date. Each open tab has its own.

From the top it says what a call is doing or how it ended, where its time went, and who did what.
"""

import time
from importlib.resources import files
from typing import Any

from bokeh import models
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models.widgets.markups import Div

from gimv.scheduler.dashboard import panels, series
from gimv.scheduler.dashboard.charts import Charts
from gimv.scheduler.dashboard.events import CallEvent
from gimv.scheduler.dashboard.history import History, Story

FRAME = files(__package__).joinpath("page.html").read_text()
REFRESH_MILLISECONDS = 1000
WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
TITLES = {
    "residual": ("Residual", "by iteration"),
    "frontier": ("Frontier size", "by step"),
    "throughput": ("Throughput", "arcs a second while busy"),
    "shares": ("Share of the arcs", "by worker"),
}


class Page:
    def __init__(self, history: History, chosen: str | None) -> None:
        """With no call ``chosen``, it follows the newest."""
        self._history, self._chosen = history, chosen
        self._shown: tuple[str, int] | None = None
        self._heading = _text()
        self._texts = {name: _text() for name in ("status", "phases", "tiles", "hosts")}
        self._charts = Charts()
        self._titles = {name: _text() for name in TITLES}
        self._cells = {
            name: column(self._titles[name], figure, styles={"flex": "1 1 400px"}, **WIDE)
            for name, figure in self._charts.figures.items()
        }
        self._grid = row(*self._cells.values(), styles={"flex-wrap": "wrap"}, spacing=12, **WIDE)
        *above, hosts = self._texts.values()
        self._body = column(*above, self._grid, hosts, spacing=16, **WIDE)
        self.main = column(self._heading, self._body, spacing=12, name="main", **WIDE)
        self.menu = _text(name="menu")
        self.menu.js_on_change("tags", models.CustomJS(code="heard()"))
        self.refresh()

    def refresh(self) -> None:
        self.menu.tags = [time.time()]
        stories = [each for each in reversed(self._history.stories.values()) if each.call]
        story = self._choose(stories)
        self.menu.text = panels.menu(stories, self._chosen, story)
        if story is None or story.call is None:
            self._heading.text, self._shown = panels.nothing(self._chosen), None
        elif (shown := (story.call["call"], story.version)) != self._shown:
            self._shown = shown
            self._show(story, story.call)
        self._body.visible = self._shown is not None

    def _choose(self, stories: list[Story]) -> Story | None:
        if self._chosen:
            return self._history.stories.get(self._chosen)
        running = [each for each in stories if each.state == "running"]
        return next(iter(running or stories), None)

    def _show(self, story: Story, call: CallEvent) -> None:
        self._heading.text = panels.heading(call)
        texts = {
            "status": panels.status(story, call),
            "phases": panels.phases(call),
            "tiles": panels.tiles(story, call),
            "hosts": panels.hosts(story, call),
        }
        for name, text in texts.items():
            self._texts[name].update(text=text, visible=bool(text))
        applicable = series.applicable(story)
        if applicable:
            self._charts.show(story)
        for name, cell in self._cells.items():
            self._titles[name].text = panels.chart_title(*TITLES[name], series.key(story, name))
            cell.visible = name in applicable
        self._grid.visible = bool(applicable)


def draw(history: History, document: Document) -> None:
    context: Any = document.session_context
    [*_, chosen] = context.request.arguments.get("run", [b""])
    page = Page(history, chosen.decode(errors="replace") or None)
    document.title = "Dask: gimv"
    if config := getattr(document, "config", None):  # since bokeh 3.8, hidden by Dask's tabs
        config.notify_connection_status = False
    document.add_root(page.menu)
    document.add_root(page.main)
    document.js_on_event("document_ready", models.CustomJS(code="heard()"))
    document.add_periodic_callback(page.refresh, REFRESH_MILLISECONDS)


def _text(**options: Any) -> Any:
    return Div(disable_math=True, margin=0, stylesheets=[panels.STYLE], **WIDE, **options)
