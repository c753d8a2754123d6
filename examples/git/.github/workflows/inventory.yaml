# The runner needs muster and gh, and must reach the daemon.
name: inventory
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
env:
  MUSTER_SERVERS: ${{ vars.MUSTER_SERVERS }}
  MUSTER_CA: ${{ vars.MUSTER_CA }}
jobs:
  # A difference is expected in a pull request. At night it is drift, and fails the job.
  diff:
    if: github.event_name != 'push'
    runs-on: self-hosted
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@v4
      - env:
          MUSTER_TOKEN: ${{ secrets.MUSTER_VIEWER_TOKEN }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          status=0
          muster diff -f inventory --prune -o markdown > diff.md || status=$?
          cat diff.md >> "$GITHUB_STEP_SUMMARY"
          if [ -z "$PULL_REQUEST" ]; then exit "$status"; fi
          gh pr comment "$PULL_REQUEST" --body-file diff.md
          [ "$status" -le 1 ]
  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    # Keep the deployer's token in an environment that only main may use.
    environment: production
    concurrency: apply
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v4
        with: {ref: main} # the latest commit, even if an old run is repeated
      - env:
          MUSTER_TOKEN: ${{ secrets.MUSTER_DEPLOYER_TOKEN }}
        run: muster apply -f inventory --prune --reason "$(git log -1 --format='%h %<(60,trunc)%s')"
