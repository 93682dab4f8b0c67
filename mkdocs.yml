site_name: jbench
site_description: Does your idea beat a fairly tuned baseline?
use_directory_urls: false  # so that links work without a server; search needs `mkdocs serve`

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - A new optimizer: how-to/optimizer.md
      - A new layer: how-to/layer.md
      - A new loss: how-to/loss.md
      - Your table: how-to/table.md
      - Your own script: how-to/script.md
      - Runs that you already have: how-to/finished-runs.md
      - Fine-tuning: how-to/fine-tuning.md
      - Not supervised: how-to/not-supervised.md
      - Keep or discard an edit: how-to/judge.md
      - An automated loop: how-to/automated-loop.md
      - Why did my idea lose?: how-to/why-did-it-lose.md
      - Trackers: how-to/trackers.md
      - After a win: how-to/after-a-win.md
  - Glossary: glossary.md
  - Warnings: warnings.md
  - Reference:
      - API: reference/api.md
      - Recipes: reference/recipes.md
      - Your own data: reference/own-data.md
      - Scripts: reference/scripts.md
      - Tables of runs: reference/tables-of-runs.md
      - Built-in tracks: reference/tracks.md
      - Results and reports: reference/reports.md
      - Logs and history: reference/logs.md
      - Campaigns: reference/campaigns.md
      - The protocol: reference/protocol.md
      - A plain loop: reference/plain-loop.md
      - Statistics: reference/statistics.md
      - Speed: reference/speed.md
      - How far verdicts carry: reference/scoreboard.md
      - The five studies: reference/studies.md
      - Architecture: reference/architecture.md
      - Development: reference/development.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from the network
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options:  # one entry may describe several arguments
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            extensions: [dataclasses, .ci/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
