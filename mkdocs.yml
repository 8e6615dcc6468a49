site_name: remtide
site_description: Relational event models whose effects change over time
strict: true
use_directory_urls: false # so that the pages also open from a folder

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # no request to a host of fonts
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - toc: { permalink: true }

hooks: [docs/hooks/equations.py]
exclude_docs: hooks/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            # Several parameters can share one line of Args, and some are added when the function is made.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            inherited_members: true
            filters: ["!^_"]
            show_bases: false
            show_source: false
            separate_signature: true

nav:
  - index.md
  - Getting started: [tutorial.md, worked-study.md, choosing.md, from-r.md]
  - Data and effects: [reading.md, effects.md, smooth.md, own-effects.md]
  - Models: [models.md, errors.md, dynamics.md, messages.md, durations.md, sequences.md, poisson.md]
  - Results: [checking.md, publishing.md, who-is-next.md, forecasts.md, studies.md]
  - Running: [large-networks.md, machines.md]
  - Reference: [reference.md, api.md, method.md, measurements.md, saved-format.md, architecture.md]
