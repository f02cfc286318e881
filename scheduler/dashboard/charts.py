"""The page's charts, in bokeh."""

from typing import Any

from bokeh import models
from bokeh.plotting import figure

from gimv.scheduler.dashboard import series
from gimv.scheduler.dashboard.history import Story

INK, PAPER = "#39424f", "#fafafa"
SHORT_NUMBER = 'return tick.toLocaleString("en", {notation: "compact"}).replace("B", "G")'


class Charts:
    def __init__(self) -> None:
        self._sources = {
            name: models.ColumnDataSource(getattr(series, name)(Story()))
            for name in ("curve", "throughput", "shares", "marks")
        }
        self._marked: series.Columns = {}
        self._seconds = models.Range1d(start=0, end=1)
        self._tolerance = models.ColumnDataSource({"step": [], "value": []})
        self.figures = {
            "residual": self._residual(),
            "frontier": self._by_step(),
            "throughput": self._throughput(),
            "shares": self._shares(),
        }

    def show(self, story: Story) -> None:
        self._seconds.start = story.changes[0]["at"] if story.changes else 0
        self._seconds.end = story.seconds
        self._tolerance.data = series.tolerance(story)
        for name in ("curve", "throughput", "shares"):
            self._sources[name].data = getattr(series, name)(story)
        if (marks := series.marks(story)) != self._marked:  # or an open tooltip would close
            self._sources["marks"].data = self._marked = marks

    def _by_step(self) -> Any:
        chart, source = _chart(y_axis_type="log"), self._sources["curve"]
        chart.line("step", "value", source=source, color=INK, line_width=2)
        dots = chart.scatter("step", "value", source=source, color=INK, size=3)
        chart.xaxis.ticker.min_interval = 1
        chart.add_tools(models.HoverTool(renderers=[dots], tooltips="@step: @value", mode="vline"))
        return chart

    def _residual(self) -> Any:
        chart, colour = self._by_step(), series.TOLERANCE["tolerance"]
        chart.line("step", "value", source=self._tolerance, color=colour, line_dash="dashed")
        return chart

    def _throughput(self) -> Any:
        chart = self._over_time(y_range=models.DataRange1d(start=0))
        chart.multi_line("xs", "ys", source=self._sources["throughput"], color="colour", width=2)
        chart.yaxis.formatter = models.CustomJSTickFormatter(code=SHORT_NUMBER)
        return self._with_marks(chart)

    def _shares(self) -> Any:
        chart = self._over_time(y_range=(0, 1))
        chart.patches("xs", "ys", source=self._sources["shares"], color="colour", line_width=0)
        chart.yaxis.formatter = models.NumeralTickFormatter(format="0%")
        return self._with_marks(chart)

    def _over_time(self, **options: Any) -> Any:
        chart = _chart(x_range=self._seconds, **options)
        chart.xaxis.formatter = models.CustomJSTickFormatter(code='return +tick.toFixed(6) + " s"')
        return chart

    def _with_marks(self, chart: Any) -> Any:
        source = self._sources["marks"]
        chart.vspan("at", source=source, color="colour", line_width="width", line_dash="dashed")
        chart.add_tools(models.HoverTool(tooltips="@name"))  # bokeh escapes a field
        return chart


def _chart(**options: Any) -> Any:
    plain: dict[str, Any] = {"tools": "", "toolbar_location": None, "sizing_mode": "stretch_width"}
    chart: Any = figure(height=190, **plain, **options)
    chart.outline_line_color = chart.xgrid.grid_line_color = None
    chart.background_fill_color = chart.border_fill_color = PAPER
    chart.axis.minor_tick_line_color = None
    chart.axis.axis_line_color = chart.axis.major_tick_line_color = "#b8bfca"
    chart.axis.major_label_text_color = "#5d6878"
    chart.min_border_left, chart.min_border_right = 48, 16
    return chart
