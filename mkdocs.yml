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
  - Home: index.md
  - Getting started: getting-started.md
  - Which estimator: choosing.md
  - From a table:
      - command.md
      - tables.md
      - ids-and-text.md
      - splits.md
      - pricing.md
      - portfolio.md
      - In scikit-learn: table-estimators.md
      - report.md
      - evaluating.md
      - blend.md
  - Your own models:
      - estimators.md
      - search.md
      - Optuna: optuna.md
      - Arrays of predictions: star.md
      - losses.md
  - Learners:
      - linear-models.md
      - star-glm.md
      - gradient-methods.md
      - networks.md
  - Time and scale:
      - time-limits.md
      - Latency budgets: latency.md
      - Clusters: cluster.md
      - dask-arrays.md
  - Bounds:
      - certificates.md
      - theory.md
      - experiments.md
  - Reference:
      - model-file.md
      - benchmarks.md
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
