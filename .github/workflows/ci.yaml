name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The real node is made of Debian's packages, for which Ubuntu has neither keys nor a mirror.
      - run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - run: .ci/run
        env:
          STANCH_DEBIAN_MIRROR: ${{ vars.STANCH_DEBIAN_MIRROR }}
