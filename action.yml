name: Driftgate
description: Know what a change to your AI system breaks. Runs the gate, and keeps one pull-request comment up to date.
branding: {icon: shield, color: blue}

inputs:
  command:
    description: What follows `driftgate`, quoted as for a shell. Any command that takes `--format github`.
    default: run
  working-directory:
    description: Where to run it.
    default: .
  baseline-ref:
    description: With `run`, list what was accepted or removed since this commit. Empty switches that off.
    default: ${{ github.event.pull_request.base.sha }}
  comment:
    description: Whether to comment on the pull request.
    default: "true"
  token:
    description: A token that may write to pull requests. Only the comment's step is given it.
    default: ${{ github.token }}
  install:
    description: Whether to install this action's own Driftgate into the `python` on the path.
    default: "true"
  extras:
    description: Extras to install with it, separated by commas.
    default: ""

outputs:
  exit-code:
    description: 0 passed, 1 a gate failed, 2 could not evaluate.
    value: ${{ steps.gate.outputs.exit-code }}
  report:
    description: The path of the Markdown report.
    value: ${{ steps.gate.outputs.report }}

# Inputs reach scripts through the environment, never as part of their text.
runs:
  using: composite
  steps:
    - name: Install Driftgate
      if: inputs.install == 'true'
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - name: Run the gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_COMMAND: ${{ inputs.command }}
        GATE_BASELINE_REF: ${{ inputs.baseline-ref }}
      run: python "$GITHUB_ACTION_PATH/action/gate.py"

    - name: Comment on the pull request
      if: ${{ !cancelled() && inputs.comment == 'true' }}
      shell: bash
      env:
        COMMENT_TOKEN: ${{ inputs.token }}
        COMMENT_REPORT: ${{ steps.gate.outputs.report }}
        COMMENT_KEY: ${{ toJSON(matrix) }} ${{ inputs.working-directory }} ${{ inputs.command }}
      run: python "$GITHUB_ACTION_PATH/action/comment.py"
