site_name: remtide
site_description: Relational event models whose effects change over time
use_directory_urls: false # so that the pages also open from a folder

theme:
  font: false # no request to a host of fonts
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.superfences
  # Equations become MathML, so that no page needs a script from another host.
  - l2m4m:LaTeX2MathMLExtension
  - toc: { permalink: true }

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
            extensions: [.ci/docstrings.py]
            inherited_members: true
            filters: ["!^_"]
            docstring_section_style: list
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
