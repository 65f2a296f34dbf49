// What the browser's driver calls: draw a dashboard, then say what each panel came to.
import { ThemeContext, createTheme } from '@grafana/data';
import { initPluginTranslations } from '@grafana/i18n';
import { parser as traceql } from '@grafana/lezer-traceql';
import { config } from '@grafana/runtime';
import { VizPanel, sceneGraph } from '@grafana/scenes';
import { GlobalStyles } from '@grafana/ui';
import { createRoot } from 'react-dom/client';
import { BrowserRouter } from 'react-router-dom-v5-compat';

import { drawn, registerPanels } from './panels.jsx';
import { sceneOf } from './scene.js';
import { startServices, traceQueries } from './services.js';

let panels = [];
const resultOf = (panel) => panel.state.$data.state.data;

/** The texts that do not fit across the panel or their cell. Rows below its end are fine, as a table scrolls. */
function cutTexts(panel) {
  const frame = document.querySelector(`[data-viz-panel-key="${panel.state.key}"]`);
  const walker = document.createTreeWalker(frame, NodeFilter.SHOW_TEXT);
  const cut = [];
  while (walker.nextNode()) {
    const range = new Range();
    range.selectNode(walker.currentNode);
    const text = range.getBoundingClientRect();
    if (panel.state.pluginId === 'stat' && text.height > 1.5 * range.getClientRects()[0]?.height) {
      cut.push(walker.currentNode.data); // a tile has room for one line
    }
    for (let box = walker.currentNode.parentElement; text.width && frame.contains(box); box = box.parentElement) {
      const { left, right } = box.getBoundingClientRect();
      const clips = box === frame || getComputedStyle(box).overflowX !== 'visible';
      if (clips && (text.left < left - 1 || text.right > right + 1)) {
        cut.push(walker.currentNode.data);
        break;
      }
    }
  }
  return cut;
}

window.draw = async (dashboard, mode, range) => {
  config.theme2 = createTheme({ colors: { mode } });
  config.buildInfo.version = '12.1.0';
  config.bootData.user = { timezone: 'browser', language: 'en-US' };
  await initPluginTranslations('hermes');
  registerPanels();
  const scene = sceneOf(dashboard, range);
  startServices(scene);
  panels = sceneGraph.findAllObjects(scene, (each) => each instanceof VizPanel);
  createRoot(document.getElementById('dashboard')).render(
    <BrowserRouter>
      <ThemeContext.Provider value={config.theme2}>
        <GlobalStyles />
        <scene.Component model={scene} />
      </ThemeContext.Provider>
    </BrowserRouter>
  );
};

window.isDrawn = () => panels.every((panel) => ['Done', 'Error'].includes(resultOf(panel)?.state));

window.describePanels = () =>
  panels.map((panel) => {
    const { error, errors } = resultOf(panel);
    const problems = (errors ?? (error ? [error] : [])).map((each) => each.message);
    return { title: panel.state.title, errors: problems, cut: cutTexts(panel), ...drawn[panel.getLegacyPanelId()] };
  });

window.badTraceQL = (ofLinks) =>
  [...traceQueries, ...ofLinks].filter((query) => traceql.parse(query).toString().includes('⚠'));
