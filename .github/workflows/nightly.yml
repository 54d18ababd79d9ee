# `make nightly`, spread over machines. Two repository variables switch on the optional jobs:
# GPU_RUNNER is the label of a runner with an NVIDIA GPU, and PAGES=true publishes to GitHub Pages.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      TORCHINDUCTOR_CACHE_DIR: ${{ github.workspace }}/reports/inductor
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      # Compiled code suits only the kind of CPU that it was compiled on.
      - id: cpu
        run: echo "flags=$(grep -m1 flags /proc/cpuinfo | sha256sum | cut -c-12)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/xgrad/compiled
            reports/inductor
          key: compiled-${{ matrix.shard }}-${{ steps.cpu.outputs.flags }}-${{ hashFiles('constraints.txt', 'specs/**', 'adapters/**') }}
          restore-keys: compiled-${{ matrix.shard }}-${{ steps.cpu.outputs.flags }}-
      - run: make nightly-shard-${{ matrix.shard }} SHARDS=${{ strategy.job-total }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: part-${{ matrix.shard }}
          path: reports/nightly/parts
          overwrite: true

  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make nightly-bench
      - uses: actions/upload-artifact@v7
        with:
          name: part-bench
          path: reports/nightly/parts
          overwrite: true

  sweeps:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make sweeps

  report:
    needs: [shard, bench]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      page: ${{ steps.page.outcome }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          path: reports/nightly/parts
          merge-multiple: true
      - name: Fetch the last whole night
        uses: actions/cache/restore@v5
        with:
          path: |
            reports/nightly/latest
            reports/nightly/previous
          key: night-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: night-
      - name: Merge, and compare with it
        run: make nightly-report
      - if: ${{ !cancelled() }}
        run: cat reports/nightly/latest/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep this night for the next
        uses: actions/cache/save@v5
        if: ${{ !cancelled() && hashFiles('reports/nightly/latest/whole') != '' }}
        with:
          path: |
            reports/nightly/latest
            reports/nightly/previous
          key: night-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports/nightly/latest
          overwrite: true
      - if: ${{ !cancelled() && vars.PAGES == 'true' }}
        run: install -D reports/nightly/latest/report.html reports/site/index.html
      - id: page
        uses: actions/upload-pages-artifact@v5
        if: ${{ !cancelled() && vars.PAGES == 'true' }}
        with:
          path: reports/site

  publish:
    needs: report
    if: ${{ !cancelled() && needs.report.outputs.page == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  gpu:
    if: ${{ vars.GPU_RUNNER != '' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: .venv/bin/pip install -c constraints.txt 'jax[cuda13]'
      - run: make nightly-gpu
      - if: ${{ !cancelled() }}
        run: cat reports/nightly/gpu/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report-gpu
          path: reports/nightly/gpu
          overwrite: true
