name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests' peers are Debian 12's packages: Ubuntu has other versions, and its Chromium is a
    # snap. In a container the job runs as root, for apt, and --privileged allows network namespaces.
    container:
      image: python:3.11-bookworm
      options: --init --privileged --shm-size 2g
    env:
      # A variable of the repository: the index of PyTorch's CPU wheels, which vLLM's tests need.
      PIP_EXTRA_INDEX_URL: ${{ vars.PIP_EXTRA_INDEX_URL }}
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Put micromamba on the PATH
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
          post-cleanup: none
      - run: .ci/run
