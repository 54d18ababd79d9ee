name: Set up xgrad
description: Python, the system packages, and .venv with all the frameworks
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        cache: pip
        cache-dependency-path: constraints.txt
    - run: .ci/packages && make setup
      shell: bash
