name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: golang:1.26-bookworm # Debian has every server that the tests start
      options: --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # some tests build the first release
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            /root/.cache/go-build
            /root/.m2/repository
            .tools
          key: ci-${{ hashFiles('**/go.sum', '**/pom.xml', 'scripts/tools.sh') }}
      - run: .ci/run
