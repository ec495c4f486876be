name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install what the deployment tests run
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends caddy iproute2 redis-server tmux
          # Some tests make user namespaces, which Ubuntu withholds from ordinary users.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install what the deployment tests run
        if: runner.os == 'macOS'
        run: brew install caddy docker-compose redis tmux
      - run: scripts/test
