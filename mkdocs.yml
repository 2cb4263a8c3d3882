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
  - Fit a table:
      - getting-started.md
      - command.md
      - reading.md
      - tables.md
      - splits.md
      - portfolio.md
      - time-limits.md
  - Compete:
      - choosing.md
      - estimators.md
      - search.md
      - blend.md
      - Clusters: cluster.md
  - Use a model:
      - Price: pricing.md
      - Explain: explain.md
      - Deploy: deploy.md
      - Intervals: intervals.md
      - Evaluate: evaluate.md
      - Monitor: monitor.md
  - Reference:
      - losses.md
      - linear-models.md
      - star-glm.md
      - gradient-methods.md
      - networks.md
      - model-file.md
      - privacy.md
      - benchmarks.md
  - Theory:
      - certificates.md
      - theory.md
      - experiments.md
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
