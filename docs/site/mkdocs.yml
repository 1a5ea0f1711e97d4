# From the repository's root: mkdocs serve -f docs/site/mkdocs.yml
site_name: glminteract
site_description: Interactions in generalized linear models, for Python
docs_dir: ..
site_dir: ../../dist/manual
use_directory_urls: false
exclude_docs: |
  /site/*
  !/site/style.css
watch: [../../glminteract, ../../notebooks]

# hooks.py adds the notebooks, the reference and the changelog.
nav:
  - Start:
      - Find your question: index.md
      - first-analysis.md
  - Guide:
      - effects.md
      - scales-and-averages.md
      - audit.md
      - inference.md
      - clusters.md
      - surveys.md
      - panels.md
      - large-data.md
      - statsmodels.md
      - more-models.md
      - counts.md
      - papers.md
      - plots-and-reports.md
  - Look up:
      - formulas.md
      - coming-from-r.md
      - methods.md
      - many-responses-methods.md
      - calibration.md
      - performance.md
      - limits.md
      - contributing.md

# The site loads nothing from other hosts, so it has no web fonts, and no repo_url, whose badge calls GitHub.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light}
extra_css: [site/style.css]

markdown_extensions:
  - def_list
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [hooks.py]
plugins:
  - search:
      separator: '[\s\-.,:=()\[\]"/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: numpy
            extensions: [hooks.py:Docstrings]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            line_length: 100
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  nav: {omitted_files: warn}
  links: {anchors: warn, unrecognized_links: warn}
