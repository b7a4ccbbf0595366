name: Test and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: 0
  PYTHONUTF8: 1
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  # The Makefile is for Linux. This job also records the results that every platform must repeat.
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run
      - run: make reference
      - uses: actions/upload-artifact@v4
        with:
          name: reference
          path: target/reference
          include-hidden-files: true
      - uses: actions/upload-artifact@v4
        with:
          name: plugins
          path: |
            example-passes/*.wasm
            tests/plugins/*.wasm

  platform:
    needs: checks
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: reference
          path: target/reference
      - uses: actions/download-artifact@v4
        with:
          name: plugins
      - name: Install the tools
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          python -m pip install 'pip>=25.1'
          python -m pip install --group dev --group release
      - name: Rust tests
        run: cargo test --locked --no-fail-fast
      - name: Build the release
        run: python release/build.py
      - name: Compare with Linux on x86-64, and with onnxruntime
        env:
          TENSORCELL: target/release/tensorcell${{ runner.os == 'Windows' && '.exe' || '' }}
          TENSORCELL_REFERENCE: target/reference
        run: |
          python demo/demo.py "$TENSORCELL"
          python -m pytest tests/platforms/test_same_results.py
      - name: Install the archive and the wheel in empty folders
        run: python -m pytest tests/installs -k 'not building'
      - name: ONNX's own test cases, on the installed wheel
        run: |
          python -m pip install dist/*.whl
          python -m pytest -o pythonpath=tests tests/test_onnx_cases.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: platform
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
      - name: Draft a release
        env:
          GH_TOKEN: ${{ github.token }}
        # Every platform makes the source distribution, under one name. The last copy is from Linux on x86-64.
        run: |
          mkdir dist
          for folder in dist-* dist-ubuntu-24.04; do cp "$folder"/* dist; done
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
