# Builds a workspace on three machines into one DVC remote, and gathers the archives. See docs/sharing.md.
# Copy it to .github/workflows/. requirements.txt pins nemo2onnx[s3], as a wheel or a Git URL.
name: release
on: workflow_dispatch
concurrency: release

env:
  GIT_AUTHOR_NAME: release
  GIT_AUTHOR_EMAIL: release@example.com
  GIT_COMMITTER_NAME: release
  GIT_COMMITTER_EMAIL: release@example.com
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04 # or a runner with more disk: docs/measurements.md has the needs
    strategy:
      fail-fast: false
      matrix:
        # One checkpoint for each machine, so that no two make the same plan.
        checkpoint: [unified, eou, nemotron]
    env:
      CHECKPOINT: ${{ matrix.checkpoint }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install --requirement requirements.txt
      - id: build
        run: nemo2onnx build "$CHECKPOINT"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
      # After a failure too: finished stages are kept, and a failed gate has to withdraw its archive.
      - id: push
        if: ${{ !cancelled() && steps.build.outcome != 'skipped' }}
        run: |
          dvc push
          git add dvc.lock params.yaml artifacts
          git commit --allow-empty --message "Build $CHECKPOINT"
          git bundle create "$RUNNER_TEMP/$CHECKPOINT.bundle" "$GITHUB_SHA..HEAD"
      - if: ${{ !cancelled() && steps.push.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: commit-${{ matrix.checkpoint }}
          path: ${{ runner.temp }}/${{ matrix.checkpoint }}.bundle

  gather:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install --requirement requirements.txt
      - uses: actions/download-artifact@v5
        with:
          pattern: commit-*
          merge-multiple: true
          path: ${{ runner.temp }}/commits
      - run: |
          git config merge.nemo2onnx.driver 'nemo2onnx merge-lock %O %A %B'
          for bundle in "$RUNNER_TEMP"/commits/*.bundle; do
            git pull --no-rebase --no-edit "$bundle"
          done
          git push
      - if: ${{ needs.build.result == 'success' }}
        run: |
          nemo2onnx pull
          for archive in artifacts/release/*.tar.bz2; do
            nemo2onnx verify "$archive"
          done
      - if: ${{ needs.build.result == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: release
          path: artifacts/release
          compression-level: 0
