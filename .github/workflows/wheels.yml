# The Pythons, and the tests that each wheel must pass, are under [tool.cibuildwheel] in pyproject.toml.
# To check a change without Docker:
#   cibuildwheel --print-build-identifiers --platform linux     # and macos, windows
#   check-jsonschema --builtin-schema vendor.github-workflows .github/workflows/*
#   actionlint
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [".github/workflows/wheels.yml", "CMakeLists.txt", "csrc/**", "pyproject.toml"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    outputs:
      file: ${{ steps.build.outputs.file }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: build
        run: |
          pipx run build --sdist
          echo "file=$(basename dist/*.tar.gz)" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist/*.tar.gz

  # Built from the sdist, so that a file missing from it fails here.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: sdist
      - uses: pypa/cibuildwheel@v4.4.0
        with:
          package-dir: ${{ needs.sdist.outputs.file }}
      - uses: actions/upload-artifact@v5
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
