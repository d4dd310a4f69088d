"""Lays the site out like the repository, so that the same relative links work in both."""

from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["README.md", "CHANGELOG.md", "LICENSE", "docs/*", "examples/*.*", "benchmarks/results.json"]


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED for path in ROOT.glob(pattern) if path.is_file()]
    return Files(theme + [File(str(x), str(ROOT), config.site_dir, config.use_directory_urls) for x in paths])
