name: release

# Started by hand, it does everything but make the release.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        # Cargo cannot install from a shallow clone.
        with: {fetch-depth: 0, persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: The tag names the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package assent | sed 's/.*@//')"
      - run: cargo install --locked cargo-deny && cargo deny --locked check
      - run: tests/run installing

  build:
    strategy:
      matrix:
        # The oldest Ubuntu, as a build needs a C library at least as new as its machine's.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      CARGO_PROFILE_RELEASE_STRIP: symbols
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pip install --requirement tests/requirements.txt
      - name: Build
        run: |
          cargo build --locked --release
          maturin build --locked --release --manifest-path crates/python/Cargo.toml --out dist
          tar -czf "dist/assent-$TARGET.tar.gz" LICENSE README.md -C target/release assent
      - name: Follow the README with what was built
        run: |
          pip install dist/*.whl
          pytest -c tests/pytest.ini tests/test_docs.py -k newcomer
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with: {merge-multiple: true}
      - run: sha256sum assent-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." assent-* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
