// The three types of panel. Grafana's own are not on npm, so these hand their data to the components that are.
import * as data from '@grafana/data';
import { config, setPluginImportUtils } from '@grafana/runtime';
import { BigValue, Table, TimeSeries } from '@grafana/ui';

/** By panel id: the numbers, texts and links that it last drew. */
export const drawn = {};

const asGiven = (value) => value;
const isNumber = (field) => field.type === data.FieldType.number;
const setting = (id, more) => ({ id, path: id, name: id, process: asGiven, shouldApply: () => true, ...more });

const STANDARD_SETTINGS = [
  ...['unit', 'displayName', 'noValue', 'color', 'links', 'mappings', 'thresholds'].map((id) => setting(id)),
  ...['min', 'max', 'decimals', 'fieldMinMax'].map((id) => setting(id, { shouldApply: isNumber })),
];
// What a dashboard sets that is not here is dropped, as Grafana drops what a panel does not know.
const GRAPH_SETTINGS = {
  drawStyle: 'line', lineWidth: 1, fillOpacity: 0, showPoints: 'auto', pointSize: 5, spanNulls: false,
  barAlignment: 0, barWidthFactor: 0.6, stacking: { mode: 'none', group: 'A' },
  axisPlacement: 'auto', axisSoftMin: undefined, axisSoftMax: undefined,
};
const TABLE_SETTINGS = {
  align: 'auto', cellOptions: { type: 'auto' }, hidden: undefined, minWidth: undefined, width: undefined,
};

function Empty({ id, fieldConfig }) {
  const { colors, typography } = config.theme2;
  const text = fieldConfig.defaults.noValue ?? 'No data';
  drawn[id] = { empty: text };
  const centred = { display: 'grid', placeItems: 'center', height: '100%', textAlign: 'center' };
  return <div style={{ ...centred, color: colors.text.secondary, fontSize: typography.size.lg }}>{text}</div>;
}

function Stat({ id, data: { series }, fieldConfig, options, replaceVariables, width, height }) {
  const theme = config.theme2;
  const values = data.getFieldDisplayValues({ ...options, data: series, fieldConfig, replaceVariables, theme });
  const [{ display }] = values;
  const number = series.some((frame) => frame.length) ? display.numeric : null;
  drawn[id] = { number, text: data.formattedValueToString(display), count: values.length };
  return <BigValue {...options} textMode="value" value={display} width={width} height={height} theme={theme} />;
}

function Graph(props) {
  const { id, options, timeRange, timeZone, width, height } = props;
  const bounds = { refFieldPseudoMin: timeRange.from.valueOf(), refFieldPseudoMax: timeRange.to.valueOf() };
  const frames = props.data.series
    .filter((frame) => frame.length)
    .map((frame) => data.applyNullInsertThreshold({ frame, ...bounds }));
  if (!frames.length) {
    return <Empty {...props} />;
  }
  const series = frames.map((frame) => {
    const field = frame.fields.find(isNumber);
    // This TimeSeries forgets display names, which Grafana's own keeps. Colours are chosen by them.
    field.name = data.getFieldDisplayName(field, frame);
    const sum = field.values.reduce((total, value) => total + (value ?? 0), 0);
    return [field.name, { sum, colour: data.getFieldSeriesColor(field, config.theme2).color }];
  });
  drawn[id] = { series: Object.fromEntries(series), from: bounds.refFieldPseudoMin };
  const common = { frames, options, timeRange, timeZone, width, height };
  return <TimeSeries {...common} legend={options.legend} structureRev={props.data.structureRev} />;
}

function Grid(props) {
  const { id, options, width, height } = props;
  const [frame] = props.data.series;
  if (!frame?.length) {
    return <Empty {...props} />;
  }
  const columns = frame.fields.map((field) => [data.getFieldDisplayName(field, frame), field.values]);
  const links = frame.fields.flatMap((field) => field.values.flatMap((_, row) => field.getLinks({ valueRowIndex: row })));
  drawn[id] = { columns: Object.fromEntries(columns), links: links.map((link) => link.href), count: props.data.series.length };
  return <Table data={frame} width={width} height={height} initialSortBy={options.sortBy} cellHeight={options.cellHeight} resizable />;
}

function plugin(id, component, settings) {
  const useCustomConfig = (builder) => {
    for (const [name, defaultValue] of Object.entries(settings)) {
      builder.addCustomEditor(setting(name, { defaultValue }));
    }
  };
  const made = new data.PanelPlugin(component).useFieldConfig({ useCustomConfig });
  made.meta = { id, info: { version: config.buildInfo.version } };
  return [id, made];
}

export function registerPanels() {
  data.standardFieldConfigEditorRegistry.setInit(() => STANDARD_SETTINGS);
  const plugins = new Map([plugin('stat', Stat, {}), plugin('timeseries', Graph, GRAPH_SETTINGS), plugin('table', Grid, TABLE_SETTINGS)]);
  setPluginImportUtils({ getPanelPluginFromCache: (id) => plugins.get(id), importPanelPlugin: async (id) => plugins.get(id) });
}
