site_name: starhull
site_description: "Ship two models: the winner and its best partner."
use_directory_urls: false  # So that site/index.html opens without a server.
hooks: [tools/manual.py]
watch: [src]
theme:
  name: readthedocs
  highlightjs: false  # It would come from a CDN.
  navigation_depth: 2
extra_css: [manual.css]
markdown_extensions:
  - codehilite: {guess_lang: false}
  - toc: {permalink: "#"}
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Start:
      - index.md
      - command.md
      - python.md
  - Fit a table:
      - tables.md
      - splits.md
      - portfolio.md
      - pricing.md
      - cluster.md
  - forecast.md
  - Mix your own models:
      - estimators.md
      - blend.md
  - Use a model:
      - explain.md
      - evaluate.md
      - saving.md
      - deploy.md
      - monitor.md
      - refit.md
      - mlflow.md
  - Look something up:
      - models.md
      - benchmarks.md
      - theory.md
      - internals.md
  - API:
      - api/starhull.md
      - api/results.md
      - api/starhull.losses.md
      - api/starhull.links.md
      - api/starhull.optimize.md
      - api/starhull.plots.md
      - api/starhull.theory.md
      - api/starhull.integrations.optuna.md
      - api/starhull.cli.md
      - api/commands.md
  - Development:
      - architecture.md
      - contributing.md
