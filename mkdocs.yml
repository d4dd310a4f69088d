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

nav:
  - README.md
  - docs/tutorial.md
  - docs/checking.md
  - docs/recipes.md
  - docs/trainers.md
  - docs/migrating.md
  - Guide:
      - docs/sources.md
      - docs/storage.md
      - docs/loader.md
      - docs/proxies.md
      - docs/mixing.md
      - docs/streams.md
      - docs/robots.md
      - docs/pretraining.md
      - docs/cache.md
      - docs/distributed.md
      - docs/cluster.md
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
