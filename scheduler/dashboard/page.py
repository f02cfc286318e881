"""Lays the page out with bokeh, and keeps it up to date. Each open tab has its own."""

import time
from typing import Any

from bokeh import models
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models.widgets.inputs import Select
from bokeh.models.widgets.markups import Div
from bokeh.plotting import figure

from gimv.scheduler.dashboard import panels, series
from gimv.scheduler.dashboard.history import History, Story

REFRESH_MILLISECONDS = 1000
NEWEST = "newest"
WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
MARKED = " ".join(
    f'<span class="key"><b style="color:{colour}">&#9482;</b> {kind}</span>'
    for kind, colour in series.MARKS.items()
)
SHORT_NUMBER = 'return tick.toLocaleString("en", {notation: "compact"}).replace("B", "G")'


class Page:
    def __init__(self, history: History) -> None:
        self._history = history
        self._shown: tuple[str | None, int] | None = None
        self._marked: series.Columns = {}
        self.choice = Select(value=NEWEST, width=300, align="center")
        self.choice.on_change("value", lambda attr, old, new: self.refresh())
        self.texts = {name: _text() for name in ("heading", "tiles", "blocks", "curve", "workers")}
        self.sources = {
            name: models.ColumnDataSource(getattr(series, name)(Story()))
            for name in ("curve", "throughput", "shares", "marks")
        }
        self._seconds = models.Range1d(start=0, end=1)
        self._throughput = _titled(
            f"<h3>Throughput <small>arcs a second while busy</small> &nbsp; {MARKED}</h3>",
            self._throughput_chart(),
        )
        shares = _titled(f"<h3>Share of the arcs &nbsp; {MARKED}</h3>", self._share_chart())
        curve = column(self.texts["curve"], self._curve_chart(), **WIDE)
        self._body = column(
            self.texts["tiles"],
            row(self.texts["blocks"], curve, spacing=24, **WIDE),
            row(self._throughput, shares, spacing=24, **WIDE),
            self.texts["workers"],
            spacing=10,
            **WIDE,
        )
        top = row(self.texts["heading"], self.choice, **WIDE)
        self.root = column(top, self._body, spacing=6, styles={"padding": "8px 18px"}, **WIDE)
        self.refresh()

    def refresh(self) -> None:
        runs = {run: story for run, story in self._history.runs.items() if story.latest}
        options: list[Any] = [(run, _label(story)) for run, story in reversed(runs.items())]
        if (options := [(NEWEST, "Follow the newest run"), *options]) != self.choice.options:
            self.choice.options = options
        if self.choice.value != NEWEST and self.choice.value not in runs:
            self.choice.value = NEWEST
        running = [run for run, story in runs.items() if story.is_running]
        newest = next(reversed(running or runs), None)
        run = newest if self.choice.value == NEWEST else str(self.choice.value)
        story = runs[run] if run else Story()
        if (run, story.version) != self._shown:
            self._shown = run, story.version
            self._show(story)

    def _show(self, story: Story) -> None:
        self._body.visible = story.latest is not None
        if (epoch := story.latest) is None:
            self.texts["heading"].text = "<h2>gimv</h2>No run yet. The next one appears here."
            return
        self.texts["heading"].text = panels.heading(story, epoch)
        self.texts["tiles"].text = panels.tiles(story, epoch)
        self.texts["blocks"].text = panels.block_map(epoch)
        self.texts["curve"].text = panels.curve_title(story, epoch)
        self.texts["workers"].text = panels.workers(story, epoch)
        self._throughput.visible = epoch["iterates"]
        self._seconds.end = story.seconds or 1
        self.sources["curve"].data = series.curve(story)
        self.sources["throughput"].data = series.throughput(story)
        self.sources["shares"].data = series.shares(story)
        if (marks := series.marks(story)) != self._marked:
            self.sources["marks"].data = self._marked = marks

    def _curve_chart(self) -> Any:
        chart, source = _chart(y_axis_type="log"), self.sources["curve"]
        chart.line("step", "value", source=source, color="#39424f", line_width=2)
        dots = chart.scatter("step", "value", source=source, color="#39424f", size=3)
        chart.xaxis.ticker.min_interval = 1
        chart.add_tools(models.HoverTool(renderers=[dots], tooltips="@step: @value", mode="vline"))
        return chart

    def _throughput_chart(self) -> Any:
        chart = self._over_time(y_range=models.DataRange1d(start=0))
        chart.multi_line("xs", "ys", source=self.sources["throughput"], color="colour", width=2)
        chart.yaxis.formatter = models.CustomJSTickFormatter(code=SHORT_NUMBER)
        return self._with_marks(chart)

    def _share_chart(self) -> Any:
        chart = self._over_time(y_range=(0, 1))
        chart.patches("xs", "ys", source=self.sources["shares"], color="colour", line_width=0)
        chart.yaxis.formatter = models.NumeralTickFormatter(format="0%")
        return self._with_marks(chart)

    def _over_time(self, **options: Any) -> Any:
        chart = _chart(x_range=self._seconds, **options)
        chart.xaxis.formatter = models.CustomJSTickFormatter(code='return +tick.toFixed(6) + " s"')
        return chart

    def _with_marks(self, chart: Any) -> Any:
        source = self.sources["marks"]
        chart.vspan("at", source=source, color="colour", line_width="width", line_dash="dashed")
        chart.add_tools(models.HoverTool(tooltips="@name"))  # bokeh escapes a field
        return chart


def draw(history: History, document: Document) -> None:
    page = Page(history)
    document.title = "Dask: gimv"
    document.add_root(page.root)
    document.add_periodic_callback(page.refresh, REFRESH_MILLISECONDS)


def _label(story: Story) -> str:
    """Not HTML: a menu shows it as it is."""
    assert story.latest is not None
    started = time.strftime("%H:%M:%S", time.localtime(story.latest["started"]))
    return f"{started} {story.latest['algorithm']}, {panels.size(story.latest)}, {story.state}"


def _text(text: str = "") -> Any:
    return Div(text=text, disable_math=True, stylesheets=[panels.STYLE], **WIDE)


def _titled(title: str, chart: Any) -> Any:
    return column(_text(title), chart, **WIDE)


def _chart(**options: Any) -> Any:
    chart: Any = figure(height=200, tools="", toolbar_location=None, **WIDE, **options)
    chart.outline_line_color = chart.xgrid.grid_line_color = None
    chart.background_fill_color = chart.border_fill_color = None
    chart.axis.minor_tick_line_color = None
    chart.axis.axis_line_color = chart.axis.major_tick_line_color = "#b8bfca"
    chart.axis.major_label_text_color = "#5d6878"
    chart.min_border_left = 48
    return chart
