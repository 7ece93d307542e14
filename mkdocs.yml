site_name: saddlecut
site_description: Find clusters of any shape without tuning.
use_directory_urls: false # so that site/index.html works without a server

nav:
  - First steps: index.md
  - Choosing a method: choosing.md
  - Worked examples:
      - Tables: table.md
      - Cells: cells.md
      - Text: text.md
  - Guides:
      - The command: command.md
      - SaddleCut in Python: api.md
      - Cluster names and descriptions: descriptions.md
      - Refits and stable ids: refits.md
      - Outliers and noise: outliers.md
      - The report: report.md
      - Saved models: models.md
      - Large data: scale.md
  - The default method:
      - How it works: method.md
      - Accuracy: accuracy.md
      - Speed: speed.md
  - The papers:
      - The published methods: papers.md
      - SpectralNet: spectralnet.md
      - The experiments, rerun: reproduction.md
  - API reference: reference.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # no request to a font service
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: true, warn_missing_types: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
