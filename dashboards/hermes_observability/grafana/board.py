"""What every dashboard has: its filters, its links to the others, and a grid of panels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from hermes_observability.grafana.panels import METRICS, Panel
from hermes_observability.grafana.queries import LOOKBACK
from hermes_observability.model import metrics as m

_COLUMNS = 24


def board(
    uid: str, title: str, description: str, *lines: Sequence[Panel], span: str = "24h", folded: Sequence[Panel] = ()
) -> dashboard.Dashboard:
    """The panels of a line share its width. `folded` panels ask Tempo, and do so only once their row is opened."""
    link = dashboard.DashboardLink("Hermes").type(model.DashboardLinkType.DASHBOARDS).tags(["hermes"])
    built = dashboard.Dashboard(f"Hermes / {title}").uid(f"hermes-{uid}").description(description).tags(["hermes"])
    built.time(f"now-{span}", "now").timezone("browser").refresh("5m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    # The SDK's default puts links in a menu, which some versions of Grafana leave links to dashboards out of.
    built.link(link.include_vars(True).keep_time(True).placement(None))  # type: ignore[arg-type]
    # Without this, Grafana takes the first data source by name.
    default = model.VariableOption(True, "default", "default")
    built.with_variable(dashboard.DatasourceVariable("metrics").label("Metrics").type("prometheus").current(default))
    built.with_variable(dashboard.DatasourceVariable("traces").label("Traces").type("tempo"))
    built.with_variable(_filter(m.HOST)).with_variable(_filter(m.PROFILE)).with_variable(_lookback())
    ids = count(1)
    for line in lines:
        for panel in _spread(line):
            built.with_panel(panel.id(next(ids)))
    if folded:
        row = dashboard.Row("Traces in Tempo").id(next(ids)).collapsed(True)
        for panel in _spread(folded):
            row.with_panel(panel.id(next(ids)))
        built.with_row(row)
    return built


def _spread(line: Sequence[Panel]) -> Sequence[Panel]:
    """Gives the panels equal widths, as near as the grid allows, and the height of the tallest."""
    width, spare = divmod(_COLUMNS, len(line))
    height = max(box.h for panel in line if (box := panel.build().grid_pos))
    return [panel.span(width + (place < spare)).height(height) for place, panel in enumerate(line)]


def _filter(label: m.Label) -> dashboard.QueryVariable:
    query = f"label_values({m.READ_AT.prometheus}, {label.prometheus})"
    variable = dashboard.QueryVariable(label.name).label(label.name.title()).datasource(METRICS).query(query)
    variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(".*").current(model.VariableOption(True, "All", "$__all"))


def _lookback() -> dashboard.CustomVariable:
    choices = ["1h", "1d", "7d", LOOKBACK, "90d"]
    variable = dashboard.CustomVariable("lookback").label("Longest silence").values(",".join(choices))
    variable.description("After a longer silence, a host's first report adds nothing. Shorter is faster.")
    variable.options([model.VariableOption(choice == LOOKBACK, choice, choice) for choice in choices])
    return variable.current(model.VariableOption(True, LOOKBACK, LOOKBACK))
