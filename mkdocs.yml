site_name: clipfeed
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder
theme: readthedocs
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions: [pymdownx.superfences]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The options of a function are added to its signature and docstring when it is imported.
            force_inspection: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, returns_named_value: false, returns_multiple_items: false}

nav:
  - README.md
  - docs/tutorial.md
  - docs/recipes.md
  - docs/trainers.md
  - docs/migrating.md
  - Guide:
      - docs/sources.md
      - docs/storage.md
      - docs/loader.md
      - docs/mixing.md
      - docs/streams.md
      - docs/robots.md
      - docs/pretraining.md
      - docs/cache.md
      - docs/distributed.md
      - docs/decoding.md
      - docs/gpu.md
      - docs/cli.md
      - examples/README.md
  - Reference:
      - docs/reference.md
      - docs/glossary.md
      - docs/limits.md
      - docs/formats.md
      - docs/performance.md
      - docs/platforms.md
      - docs/architecture.md
      - CHANGELOG.md
