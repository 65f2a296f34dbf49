"""The kinds of panel that the dashboards are made of. Each takes `empty`: what it says when it has nothing to show."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, tempo, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.tempo import SearchTableType

from hermes_observability.grafana.queries import filled, labelled, linkable
from hermes_observability.grafana.wording import GREY, MODEL_COLOURS, WHEN, WORDS, Unit, Word
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.metrics import Label

Panel = stat.Panel | timeseries.Panel | table.Panel
_P = TypeVar("_P", stat.Panel, timeseries.Panel, table.Panel)
#: A graph's queries: each gives one named series, or a series for each value of a label.
_Series = Mapping[Label | Word, str]

METRICS = style.DataSourceRef(type_val="prometheus", uid="${metrics}")
_TRACES = style.DataSourceRef(type_val="tempo", uid="${traces}")
# In backticks, the backslashes that Grafana adds reach the regular expression as they are.
_TRACE_SCOPE = f"resource.host.name =~ `${{host:regex}}` && span.{attr.PROFILE} =~ `${{profile:regex}}`"
_NEWEST = "with (most_recent=true)"  # otherwise Tempo returns the first that it finds
# In a link, the test for a name that users choose. The row's label `NAME_is` stands in for it.
_COMPARISON = re.compile(r"= `\{(cron_job|host|model|platform|tool)\}`")
_POINTS = 28  # which makes the step an hour for a day, six hours for a week, and a day for a month


class LabelColumn(NamedTuple):
    """A table's column that shows a label."""

    title: str
    label: str
    words: Mapping[str, Word] = {}
    spans: str = ""  # a TraceQL condition that the cell links to, with `{label}` for the row's value of a label
    width: int | None = None  # in pixels; names without one, and bars, share what is left
    coloured: bool = False  # by its words

    @classmethod
    def of(cls, title: str, label: Label, spans: str = "") -> LabelColumn:
        return cls(title, label.prometheus, WORDS.get(label, {}), spans)


class QueryColumn(NamedTuple):
    """A table's column that shows a query."""

    title: str
    unit: Unit
    query: str
    bar: bool = False
    alarm: float | None = None  # in `colour` from here up
    colour: str = "red"
    words: Mapping[str, Word] = {}


def tile(
    title: str, description: str, unit: Unit, query: str, *, empty: str, alarm: float | None = None, colour: str = "red"
) -> stat.Panel:
    """One number, in `colour` from `alarm` up. It is never green, as silence would be green too."""
    panel = _described(stat.Panel(), title, description, unit, empty).height(3).with_target(_query(query).instant())
    panel.mappings([*_rounding(unit), _absent(empty)]).thresholds(_alarm(alarm, colour))
    size = common.VizTextDisplayOptions().value_size(20 if unit is WHEN else 30)
    panel.graph_mode(style.BigValueGraphMode.NONE).text(size)
    return panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


def bars(
    title: str, description: str, unit: Unit, query: str, by: Label, *, empty: str, totals: bool = True
) -> timeseries.Panel:
    """What each step added, stacked by a label."""
    panel = _over_time(title, description, unit, {by: f"{filled(query, by)} != 0"}, ["sum"] if totals else [], empty)
    panel.draw_style(style.GraphDrawStyle.BARS).bar_alignment(style.BarAlignment.AFTER).bar_width_factor(0.8)
    panel.fill_opacity(85).line_width(0).show_points(style.VisibilityMode.NEVER)
    return panel.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL).group("A"))


def lines(title: str, description: str, unit: Unit, queries: _Series, *, empty: str) -> timeseries.Panel:
    """A level in each step. The legend has the highest."""
    panel = _over_time(title, description, unit, queries, ["max"], empty)
    return panel.line_width(2).show_points(style.VisibilityMode.ALWAYS).point_size(5)


def grid(title: str, description: str, names: Sequence[LabelColumn], *columns: QueryColumn, empty: str) -> table.Panel:
    """A table with a row for each set of labels, which the queries must share, sorted by its first query."""
    panel = _described(table.Panel(), title, description, Unit("none", None), empty).height(8).min_width(60)
    narrow = any(column.bar for column in columns) or not all(name.width for name in names)
    compared = sorted({label for name in names for label in _COMPARISON.findall(name.spans)})
    names = [name._replace(spans=_COMPARISON.sub(r"{\1_is}", name.spans)) for name in names]
    for column in columns:
        query = column.query
        for label in compared:
            query = linkable(labelled(query, f"{label}_is", "= `$1`", label), f"{label}_is")
        panel.with_target(_query(query, column.title).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(column.title, _settings(_column_settings(column, narrow=narrow)))
    for name in names:
        panel.override_by_name(name.label, _settings(_name_settings(name)))
    values = {f"Value #{column.title}" if len(columns) > 1 else "Value": column.title for column in columns}
    linked = sorted({label for name in names for label in re.findall(r"\{(\w+)\}", name.spans)})
    shown = [name.label for name in names]
    hidden = [label for label in linked if label not in shown]
    for label in hidden:
        panel.override_by_name(label, _settings({"custom.hidden": True, "unit": "string"}))
    kept = [*shown, *values, *hidden]
    steps = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": kept}},
        "organize": {"indexByName": {field: place for place, field in enumerate(kept)}, "renameByName": values},
    }
    panel.transformations([model.DataTransformerConfig(id_val=step, options=steps[step]) for step in steps])
    return panel.sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])


def traces(title: str, description: str, condition: str, *, empty: str) -> table.Panel:
    """The latest spans in Tempo, each with a link to its trace."""
    query = tempo.Dataquery().ref_id("A").query_type("traceql").query(f"{{ {condition} && {_TRACE_SCOPE} }} {_NEWEST}")
    query.datasource(_TRACES).limit(20).table_type(SearchTableType.SPANS)
    panel = table.Panel().title(title).description(description).no_value(empty).min_width(60)
    return panel.datasource(_TRACES).height(9).with_target(query)


def as_of_now(panel: _P, since: str = "24h") -> _P:
    """Gives the panel its own range up to now, since one such as "Today" ends in the future.

    Grafana ignores this under a range of fixed dates, so the panel then shows how things stood at its end.
    """
    panel.time_from(since).hide_time_override(True)
    return panel


def _described(panel: _P, title: str, description: str, unit: Unit, empty: str) -> _P:
    panel.title(title).description(description).datasource(METRICS).unit(unit.name).no_value(empty)
    if unit.decimals is not None:
        panel.decimals(unit.decimals)
    return panel


def _over_time(
    title: str, description: str, unit: Unit, queries: _Series, calcs: list[str], empty: str
) -> timeseries.Panel:
    panel = _described(timeseries.Panel(), title, description, unit, empty).height(8).axis_soft_min(0)
    panel.interval("1m").max_data_points(_POINTS).mappings(_rounding(unit))
    panel.axis_soft_max(5 / 10 ** (unit.decimals or 0))  # so that no two ticks round to the same text
    for letter, (series, query) in zip("ABCDEF", queries.items(), strict=False):
        name = series.text if isinstance(series, Word) else f"{{{{{series.prometheus}}}}}"
        panel.with_target(_query(query, letter).range().legend_format(name))
        _name_and_colour(panel, series)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC_BY_NAME))
    tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST).calcs(calcs)
    return panel.tooltip(tooltip).legend(legend.placement(style.LegendPlacement.BOTTOM))


def _name_and_colour(panel: timeseries.Panel, series: Label | Word) -> None:
    words = {series.text: series} if isinstance(series, Word) else WORDS.get(series, {})
    for value, word in words.items():
        panel.override_by_name(value, _settings({"displayName": word.text, "color": _fixed(word.colour)}))
    if series is m.MODEL:
        for pattern, colour in MODEL_COLOURS.items():
            panel.override_by_regexp(pattern, _settings({"color": _fixed(colour)}))


def _fixed(colour: str | None) -> dict[str, str] | None:
    return {"mode": "fixed", "fixedColor": colour} if colour else None


def _name_settings(name: LabelColumn) -> dict[str, object]:
    link = {"title": "Find the traces", "url": _explore(name)}
    return {
        "displayName": name.title,
        "unit": "string",
        "noValue": "–",
        "mappings": _words(name.words),
        "links": [link] if name.spans else None,
        "custom.width": name.width,
        "custom.cellOptions": {"type": "color-text"} if name.coloured else None,
    }


def _column_settings(column: QueryColumn, *, narrow: bool) -> dict[str, object]:
    settings: dict[str, object] = {
        "unit": column.unit.name,
        "decimals": column.unit.decimals,
        "noValue": "–",
        "mappings": _rounding(column.unit) + _words(column.words),
    }
    if column.bar:
        bar = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
        return settings | {"custom.cellOptions": bar, "color": _fixed("blue"), "min": 0, "fieldMinMax": True}
    if column.words or column.alarm is not None:
        alarm = _alarm(column.alarm, column.colour).build()
        settings |= {"custom.cellOptions": {"type": "color-text"}, "thresholds": alarm}
    if column.words and not narrow:
        settings["custom.align"] = "left"
    heading = 7 * len(column.title) + 36  # with its sorting arrow and padding
    return settings | {"custom.width": max(150 if column.unit is WHEN else 84, heading) if narrow else None}


def _settings(settings: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in settings.items() if value not in (None, [])]


def _alarm(level: float | None, colour: str) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(color="text"), *([] if level is None else [model.Threshold(level, colour)])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _rounding(unit: Unit) -> list[model.ValueMapping]:
    tiny = model.DashboardRangeMapOptions(1e-9, 0.005, model.ValueMappingResult(unit.tiny))
    return [model.RangeMap(tiny)] if unit.tiny else []


def _absent(text: str) -> model.ValueMapping:
    grey = model.ValueMappingResult(text, GREY)
    return model.SpecialValueMap(model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL, grey))


def _words(words: Mapping[str, Word]) -> list[model.ValueMapping]:
    return [model.ValueMap({value: model.ValueMappingResult(*word) for value, word in words.items()})] if words else []


def _query(promql: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref_id).datasource(METRICS).expr(promql)


def _explore(name: LabelColumn) -> str:
    """The address of a cell's link. Grafana gives other cells as they are shown, so those must not be reworded."""
    condition = re.sub(r"\{(\w+)\}", r"${__data.fields.\1:percentencode}", name.spans)
    condition = condition.replace(f"__data.fields.{name.label}:", "__value.raw:")
    source = {"type": "tempo", "uid": _TRACES.uid}
    query = {"refId": "A", "datasource": source, "queryType": "traceql", "query": f"{{ {condition} }} {_NEWEST}"}
    pane = {"datasource": _TRACES.uid, "queries": [query], "range": {"from": "${__from}", "to": "${__to}"}}
    pieces = re.split(r"(\$\{[^}]+\})", json.dumps({"a": pane}, separators=(",", ":")))
    panes = "".join(piece if piece.startswith("${") else quote(piece, safe="") for piece in pieces)
    return f"/explore?schemaVersion=1&panes={panes}"
