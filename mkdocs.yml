site_name: ivkit
use_directory_urls: false # So that the site also works from a folder, without a server.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/exports.py, docs/outside.py]
validation: {omitted_files: warn, anchors: warn}

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/installed]
          options:
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
      - own-audio.md
      - trust.md
      - pretrained.md
      - own-embeddings.md
  - Experiments:
      - runs.md
      - settings.md
      - evaluation.md
      - noise.md
      - extending.md
  - The papers:
      - rajan2014.md
      - villalba2013.md
      - nist.md
  - Files:
      - audio.md
      - corpora.md
      - formats.md
  - Reference:
      - glossary.md
      - methods.md
      - api.md
      - benchmarks.md
      - architecture.md
