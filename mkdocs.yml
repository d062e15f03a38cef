# `make docs` builds the manual and the API reference into site/.
site_name: hytra-jax
strict: true
use_directory_urls: false # So that the pages open from a folder, with no server.
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
exclude_docs: "*.py"
markdown_extensions:
  - pymdownx.superfences
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
watch: [fusion, hytra_jax, indoor_app, indoor_core, odometry_jax]
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/griffe_exports.py]
            docstring_section_style: list
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
nav:
  - index.md
  - architecture.md
  - Guides:
      - guides/office.md
      - guides/research.md
      - guides/planning.md
  - Models:
      - wifi.md
      - odometry.md
      - fusion.md
      - tracking.md
      - routes.md
  - Files:
      - surveys.md
      - surveying.md
      - recordings.md
      - tables.md
      - evaluation.md
      - data.md
  - Training:
      - training.md
      - sweeps.md
      - devices.md
  - Deploying:
      - serving.md
      - workbench.md
      - phone.md
      - export.md
  - Results:
      - conditions.md
      - papers.md
      - hytra_paper.md
      - benchmarks.md
  - API reference:
      - api/hytra_jax.md
      - api/odometry_jax.md
      - api/fusion.md
      - api/indoor_core.md
      - api/indoor_app.md
