name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Make room for two installs of torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run
      - name: Run the repros warm and cold
        run: scripts/dev pytest -n 2 --ddp-compare -k test_bug repros

  slow:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Allow the namespaces that shrink and scan run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/dev pytest -n 3 -m slow

  pythons:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install . hypothesis pytest-timeout
      - run: pytest tests/pythons

  # Each change gets the pinned environments; the weekly run gets the latest releases, as an early warning.
  names:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.read.outputs.names }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install .
      - id: read
        env:
          FLOATING: ${{ github.event_name == 'schedule' && 'yes' || '' }}
        run: |
          names=$(ddp-repro matrix names ${FLOATING:+--floating})
          echo "names=$names" >> "$GITHUB_OUTPUT"

  repros:
    needs: names
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        environment: ${{ fromJSON(needs.names.outputs.names) }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Allow the network namespace that Ray runs in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: pip install tox
      - run: tox -e "$ENVIRONMENT" -- repros --ddp-json verdicts.json
        env:
          ENVIRONMENT: ${{ matrix.environment }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: verdicts-${{ matrix.environment }}
          path: verdicts.json

  # Set the repository variable GPU_RUNNER to the label of a runner that has a GPU.
  gpu:
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: nvidia-smi --list-gpus
      - run: pip install tox
      - run: tox -e gpu
      - run: scripts/dev scripts/check-gpu

  report:
    if: github.event_name == 'push'
    needs: [checks, slow, repros]
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.publish.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install .
      - run: ddp-repro report --html site/index.html
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site
      - id: publish
        uses: actions/deploy-pages@v4
