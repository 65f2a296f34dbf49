// Bundles main.jsx and Grafana's libraries into site/, with the icons and fonts where those libraries look for them.
const { cpSync } = require('node:fs');
const esbuild = require('esbuild');

const grafanaPackages = {
  name: 'grafana-packages',
  setup(build) {
    // The ES modules of this release import names that they do not export, so take its CommonJS build.
    build.onResolve({ filter: /^@grafana\/(data|i18n|runtime|schema|ui)$/ }, ({ path }) => ({ path: require.resolve(path) }));
    // Scenes imports files that the schema's package does not list.
    build.onResolve({ filter: /^@grafana\/schema\/dist\// }, ({ path }) => ({ path: `${__dirname}/node_modules/${path}.js` }));
  },
};

cpSync('index.html', 'site/index.html');
cpSync('node_modules/@grafana/ui/dist/public/img', 'site/public/build/img', { recursive: true });
for (const [weight, name] of [[400, 'Regular'], [500, 'Medium']]) {
  cpSync(`node_modules/@fontsource/inter/files/inter-latin-${weight}-normal.woff2`, `site/public/fonts/inter/Inter-${name}.woff2`);
}
esbuild
  .build({
    entryPoints: { page: 'main.jsx' },
    outdir: 'site',
    bundle: true,
    minify: true,
    jsx: 'automatic',
    banner: { js: 'var global = window, process = { env: { NODE_ENV: "production" } };' },
    loader: { '.png': 'dataurl', '.svg': 'dataurl', '.ttf': 'dataurl' },
    plugins: [grafanaPackages],
    logLevel: 'error',
  })
  .catch(() => process.exit(1));
