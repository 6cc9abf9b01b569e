name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check licenses sources

  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux, since a program needs the glibc that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pip install 'maturin>=1.8,<2'
      - name: Tests
        # The end-to-end tests need Linux's sandbox. Elsewhere the tour below is the one that runs the program.
        run: cargo test --locked ${{ runner.os != 'Linux' && '--lib' || '' }}
      - name: Programs
        run: |
          cargo build --locked --profile dist
          mkdir dist programs
          find target/dist -maxdepth 1 -type f \( -name '*lilux' -o -name rye-registry -o -name '*.exe' \) -exec cp {} programs \;
          cp LICENSE programs
          tar -czf "dist/rye-lilux-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C programs .
      - name: Wheels
        run: |
          for crate in lilux rye-lilux; do
            maturin build --locked --profile dist --manifest-path "crates/$crate/Cargo.toml" --out dist
          done
      - name: Try the wheels
        run: |
          pip install --no-index --find-links dist rye-lilux
          python -m lilux.server tour
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [audit, build]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
      - run: rm dist/*.tar.gz
      - uses: pypa/gh-action-pypi-publish@release/v1
