"""The few kinds of panel that the dashboards are made of."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, tempo, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.tempo import SearchTableType

from hermes_observability.grafana.queries import LOOKBACK, RANGE, filled, top
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.metrics import Label

DOLLARS, SECONDS, SHARE, COUNT, AGE, BYTES = "currencyUSD", "s", "percentunit", "short", "dtdurations", "bytes"

Panel = stat.Panel | timeseries.Panel | bargauge.Panel | table.Panel
_P = TypeVar("_P", stat.Panel, timeseries.Panel, bargauge.Panel, table.Panel)

_METRICS = style.DataSourceRef(type_val="prometheus", uid="${metrics}")
_TRACES = style.DataSourceRef(type_val="tempo", uid="${traces}")
# In backticks, the backslashes that Grafana adds reach the regular expression as they are.
_TRACE_SCOPE = f"resource.host.name =~ `${{host:regex}}` && span.{attr.PROFILE} =~ `${{profile:regex}}`"
_OUTCOME_COLOURS = {
    "ok": "green",
    "error": "red",
    "timeout": "orange",
    "incomplete": "purple",
    "blocked": "yellow",
    "cancelled": "blue",
}


class Column(NamedTuple):
    title: str
    unit: str
    query: str


def board(uid: str, title: str, description: str, rows: Mapping[str, Sequence[Panel]]) -> dashboard.Dashboard:
    """Each row's panels share its width."""
    link = dashboard.DashboardLink("Hermes").type(model.DashboardLinkType.DASHBOARDS).tags(["hermes"])
    built = dashboard.Dashboard(f"Hermes / {title}").uid(f"hermes-{uid}").description(description).tags(["hermes"])
    built.time("now-24h", "now").timezone("browser").refresh("5m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    # The SDK's default puts links in a menu, which some versions of Grafana leave links to dashboards out of.
    built.link(link.include_vars(True).keep_time(True).placement(None))  # type: ignore[arg-type]
    built.with_variable(dashboard.DatasourceVariable("metrics").label("Metrics").type("prometheus"))
    if any(panel.build().datasource is _TRACES for panels in rows.values() for panel in panels):
        built.with_variable(dashboard.DatasourceVariable("traces").label("Traces").type("tempo"))
    built.with_variable(_filter(m.HOST)).with_variable(_filter(m.PROFILE)).with_variable(_lookback())
    for number, (heading, panels) in enumerate(rows.items(), 1):
        built.with_row(dashboard.Row(heading).id(100 * number))
        for place, panel in enumerate(panels, 1):
            built.with_panel(panel.id(100 * number + place).span(24 // len(panels)))
    return built


def figure(title: str, description: str, unit: str, query: str, *, alarm: float | None = None) -> stat.Panel:
    """One number, red from `alarm` up. It is never green: no data would be green too."""
    steps = [model.Threshold(color="text"), *([] if alarm is None else [model.Threshold(alarm, "red")])]
    panel = _described(stat.Panel(), title, description, unit).height(4).with_target(_query(query).instant())
    panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    return panel.graph_mode(style.BigValueGraphMode.NONE).reduce_options(_last_value())


def unpriced_calls() -> stat.Panel:
    """It stands beside every total cost."""
    description = "The cost is too low by what these cost. Give their models a price in the `prices` setting."
    return figure("Calls without a price", description, COUNT, RANGE.count(m.UNPRICED_CALLS), alarm=1)


def lines(title: str, description: str, unit: str, queries: Mapping[str, str]) -> timeseries.Panel:
    """`queries` maps a legend to its query."""
    panel = _over_time(title, description, unit, queries, "max")
    return panel.show_points(style.VisibilityMode.ALWAYS).point_size(4)


def bars(title: str, description: str, unit: str, query: str, by: Label) -> timeseries.Panel:
    panel = _over_time(title, description, unit, {f"{{{{{by.prometheus}}}}}": filled(query, by)}, "sum")
    panel.draw_style(style.GraphDrawStyle.BARS).fill_opacity(80).bar_alignment(style.BarAlignment.BEFORE)
    for outcome, colour in _OUTCOME_COLOURS.items() if by is m.OUTCOME else ():
        panel.override_by_name(outcome, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    return panel.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL).group("A"))


def ranking(title: str, description: str, unit: str, query: str, by: Label, *, spans: str = "") -> bargauge.Panel:
    """The ten largest. With `spans`, a TraceQL condition in which `{}` is the bar's name, each links to Tempo."""
    name = f"${{__field.labels.{by.prometheus}}}"
    panel = _described(bargauge.Panel(), title, description, unit).height(8).min(0).display_name(name)
    panel.with_target(_query(top(filled(query, by))).instant()).reduce_options(_last_value())
    panel.orientation(style.VizOrientation.HORIZONTAL).display_mode(style.BarGaugeDisplayMode.BASIC)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
    if spans:
        panel.data_links([dashboard.DashboardLink("Find these in Tempo").url(_explore(spans.format(name)))])
    return panel


def grid(title: str, description: str, *columns: Column) -> table.Panel:
    """A table with a row for each set of labels, which the columns' queries must share."""
    panel = _described(table.Panel(), title, description, "none").height(8).no_value("-")
    for column in columns:
        panel.with_target(_query(column.query, column.title).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(column.title, [model.DynamicConfigValue("unit", column.unit)])
    names = {f"Value #{column.title}": column.title for column in columns}
    tidy = {"excludeByName": {"Time": True, m.JOURNAL.name: True, m.OUTBOX.name: True}, "renameByName": names}
    panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=tidy))
    return panel.sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])


def traces(title: str, description: str, condition: str) -> table.Panel:
    """Spans in Tempo, each with a link to its trace."""
    query = tempo.Dataquery().ref_id("A").query_type("traceql").query(f"{{ {condition} && {_TRACE_SCOPE} }}")
    query.datasource(_TRACES).limit(20).table_type(SearchTableType.SPANS)
    return table.Panel().title(title).description(description).datasource(_TRACES).height(9).with_target(query)


def _described(panel: _P, title: str, description: str, unit: str) -> _P:
    panel.title(title).description(description).datasource(_METRICS).unit(unit)
    return panel


def _over_time(title: str, description: str, unit: str, queries: Mapping[str, str], calc: str) -> timeseries.Panel:
    panel = (
        _described(timeseries.Panel(), title, description, unit).height(8).min(0).interval("1m").max_data_points(100)
    )
    for letter, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        panel.with_target(_query(query, letter).range().legend_format(legend))
    key = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST).calcs([calc])
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    panel.tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    return panel.legend(key.placement(style.LegendPlacement.BOTTOM))


def _query(promql: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref_id).datasource(_METRICS).expr(promql)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _filter(label: Label) -> dashboard.QueryVariable:
    query = f"label_values({m.READ_AT.prometheus}, {label.prometheus})"
    variable = dashboard.QueryVariable(label.name).label(label.name.title()).datasource(_METRICS).query(query)
    variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(".*").current(model.VariableOption(True, "All", "$__all"))


def _lookback() -> dashboard.CustomVariable:
    choices = ["1h", "1d", "7d", LOOKBACK, "90d"]
    variable = dashboard.CustomVariable("lookback").label("Longest silence").values(",".join(choices))
    variable.description("After a longer silence, a host's first report adds nothing. Shorter is faster.")
    variable.options([model.VariableOption(choice == LOOKBACK, choice, choice) for choice in choices])
    return variable.current(model.VariableOption(True, LOOKBACK, LOOKBACK))


def _explore(condition: str) -> str:
    source = {"type": "tempo", "uid": _TRACES.uid}
    query = {"refId": "A", "datasource": source, "queryType": "traceql", "query": f"{{ {condition} }}"}
    pane = {"datasource": _TRACES.uid, "queries": [query], "range": {"from": "${__from}", "to": "${__to}"}}
    pieces = re.split(r"(\$\{[^}]+\})", json.dumps({"a": pane}, separators=(",", ":")))
    panes = "".join(piece if piece.startswith("${") else quote(piece, safe="") for piece in pieces)
    return f"/explore?schemaVersion=1&panes={panes}"
