// The services that Grafana's application gives its libraries: data sources, requests, variables and transformations.
import { EventBusSrv, standardTransformers, standardTransformersRegistry } from '@grafana/data';
import { PrometheusDatasource } from '@grafana/prometheus';
import * as runtime from '@grafana/runtime';
import { sceneGraph } from '@grafana/scenes';
import { from, map, of } from 'rxjs';

// A dashboard that does not ask for the default gets the first, and the server refuses its queries.
const SOURCES = [
  { uid: 'another', type: 'prometheus' },
  { uid: 'prometheus', type: 'prometheus', isDefault: true },
  { uid: 'tempo', type: 'tempo' },
].map((source, id) => ({ ...source, id, name: source.uid, meta: { id: source.type }, jsonData: { httpMethod: 'GET' } }));

/** The TraceQL that panels sent. There is no Tempo, so they get no answer. */
export const traceQueries = [];

export function startServices(scene) {
  const replace = (text, scoped, format) =>
    sceneGraph.interpolate(scoped?.__sceneObject?.value.valueOf() ?? scene, text, scoped, format);
  const templates = { replace, getVariables: () => [], getAdhocFilters: () => [], containsTemplate: (text) => text.includes('$') };

  function settingsOf(reference, scoped) {
    const uid = replace(reference?.uid ?? reference, scoped);
    return SOURCES.find((source) => source.uid === uid || (uid === 'default' && source.isDefault));
  }

  function open(settings) {
    if (settings.type === 'prometheus') {
      return new PrometheusDatasource(settings, templates);
    }
    const query = ({ targets, scopedVars }) => {
      traceQueries.push(...targets.map((target) => replace(target.query, scopedVars)));
      return of({ data: [] });
    };
    return { ...settings, query, getRef: () => settings };
  }

  async function request({ url, method, data }) {
    const response = await fetch(url, { method, body: JSON.stringify(data) });
    return { status: response.status, data: await response.json() };
  }

  runtime.setTemplateSrv(templates);
  runtime.setAppEvents(new EventBusSrv());
  runtime.setEchoSrv(new runtime.FakeEchoSrv());
  runtime.setBackendSrv({ fetch: (options) => from(request(options)) });
  runtime.setDataSourceSrv({
    getList: ({ pluginId }) => SOURCES.filter((source) => source.type === pluginId),
    getInstanceSettings: settingsOf,
    get: async (reference, scoped) => open(settingsOf(reference, scoped)),
  });
  runtime.setRunRequest((source, request, run = (asked) => source.query(asked)) =>
    from(run(request)).pipe(
      map(({ data, error, errors }) => {
        return { state: error ? 'Error' : 'Done', series: data, error, errors, request, timeRange: request.range };
      })
    )
  );
  const transformers = new Map(Object.values(standardTransformers).map((each) => [each.id, each]));
  standardTransformersRegistry.setInit(() => [...transformers].map(([id, transformation]) => ({ id, name: id, transformation })));
}
