// Turns a dashboard's JSON into a scene, as Grafana does when it loads one.
import * as scenes from '@grafana/scenes';

function variable({ type, name, label, description, query, current, ...saved }) {
  const common = { name, label, description, value: current?.value ?? '', text: current?.text ?? '' };
  if (type === 'datasource') {
    return new scenes.DataSourceVariable({ ...common, pluginId: query, defaultOptionEnabled: current?.value === 'default' });
  }
  if (type === 'custom') {
    return new scenes.CustomVariable({ ...common, query });
  }
  const { datasource, refresh, sort, allValue, includeAll, multi } = saved;
  return new scenes.QueryVariable({ ...common, query, datasource, refresh, sort, allValue, includeAll, defaultToAll: includeAll, isMulti: multi });
}

/** A panel's own time range, which shows nothing in its header. */
class OwnRange extends scenes.SceneTimeRange {
  static Component = () => null;
}

function gridItem({ id, type, title, description, options, fieldConfig, gridPos, timeFrom, ...saved }) {
  const { datasource, targets, maxDataPoints, interval, transformations = [] } = saved;
  const queries = new scenes.SceneQueryRunner({ datasource, queries: targets, maxDataPoints, minInterval: interval });
  const body = new scenes.VizPanel({
    key: `panel-${id}`, pluginId: type, title, description, options, fieldConfig,
    $data: new scenes.SceneDataTransformer({ $data: queries, transformations }),
    $timeRange: timeFrom && new OwnRange({ from: timeFrom.startsWith('now') ? timeFrom : `now-${timeFrom}`, to: 'now' }),
  });
  return new scenes.SceneGridItem({ x: gridPos.x, y: gridPos.y, width: gridPos.w, height: gridPos.h, body });
}

/** Rows are drawn open, so that every panel is seen. */
function gridRow({ title, gridPos, panels }) {
  return new scenes.SceneGridRow({ title, y: gridPos.y, isCollapsible: true, children: panels.map(gridItem) });
}

export function sceneOf(dashboard, range) {
  const children = dashboard.panels.map((panel) => (panel.type === 'row' ? gridRow(panel) : gridItem(panel)));
  return new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange({ ...dashboard.time, ...range, timeZone: dashboard.timezone }),
    $variables: new scenes.SceneVariableSet({ variables: dashboard.templating.list.map(variable) }),
    controls: [new scenes.VariableValueSelectors({}), new scenes.SceneControlsSpacer(), new scenes.SceneTimePicker({})],
    body: new scenes.SceneGridLayout({ children }),
  });
}
