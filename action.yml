name: pairwise-workers
description: Compare a change with its baseline, fail unless it passes the gate, and report on the pull request.

inputs:
  command:
    description: '"run" asks two variants the tasks of a suite. "compare" compares answers that exist.'
    default: run
  args:
    description: The command's arguments, such as "--config pairwise.toml". Quotes group words. No shell reads them.
    required: true
  gate:
    description: '"better", "not-worse", or KEY=RULE on each line. Leave it out if the arguments or the run file have it.'
    default: ""
  name:
    description: Tells this comparison's cache and comment from those of others in the same repository.
    default: pairwise
  working-directory:
    description: Where the command runs.
    default: .
  install:
    description: Set it to "false" if an earlier step has installed pairwise-workers and Redis.
    default: "true"
  comment:
    description: Set it to "false" to leave the pull request alone.
    default: "true"
  github-token:
    description: 'For the comment. It needs the permission "pull-requests: write".'
    default: ${{ github.token }}

outputs:
  passed:
    description: '"true" if the run ended well and passed its gate.'
    value: ${{ steps.compare.outputs.passed }}
  exit-code:
    description: 0 passed, 1 not passed, 2 bad input, 3 the run failed.
    value: ${{ steps.compare.outputs.exit-code }}
  reports:
    description: A folder with result.json, report.html, report.md and junit.xml.
    value: ${{ steps.prepare.outputs.reports }}

# Inputs reach the steps only as variables, never inside a script, so no shell ever reads them.
runs:
  using: composite
  steps:
    - name: Install pairwise-workers and Redis
      if: inputs.install == 'true'
      shell: bash
      run: |
        python3 -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        sh "$GITHUB_ACTION_PATH/scripts/install-redis.sh"

    - name: Name the cache
      id: prepare
      shell: bash
      env:
        INPUT_NAME: ${{ inputs.name }}
      run: python3 "$GITHUB_ACTION_PATH/scripts/action.py" prepare

    - name: Restore the judge's cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: ${{ steps.prepare.outputs.key }}
        restore-keys: ${{ steps.prepare.outputs.key-prefix }}

    - name: Compare
      id: compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_NAME: ${{ inputs.name }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_GATE: ${{ inputs.gate }}
      run: python3 "$GITHUB_ACTION_PATH/scripts/action.py" compare

    # Also after a gate that was not passed, or a cancel: those calls are paid for.
    - name: Save the judge's cache
      if: always() && steps.prepare.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: ${{ steps.prepare.outputs.key }}

    - name: Update the comment
      if: inputs.comment == 'true'
      shell: bash
      env:
        INPUT_NAME: ${{ inputs.name }}
        INPUT_TOKEN: ${{ inputs.github-token }}
      run: python3 "$GITHUB_ACTION_PATH/scripts/action.py" comment

    - name: Pass or fail
      shell: bash
      env:
        EXIT_CODE: ${{ steps.compare.outputs.exit-code }}
      run: exit "${EXIT_CODE:-3}"
