name: Opscope
description: Records a change together with its base, gates it, and keeps one comment up to date.
inputs:
  model:
    description: The model's path in the repository, after `run`
    required: true
  run:
    description: A shell command that builds the model or the worker, in each of the two checkouts
    default: ""
  build:
    description: Build keys for both sides, in which {} is each one's checkout
    default: ""
  record:
    description: More flags for `opscope record`
    default: --seconds 60
  gates:
    description: The gates, as flags for `opscope compare`
    default: --fail-slower 3% --fail-memory 10%
  undecided:
    description: What an undecided gate does to the job, fail or pass
    default: fail
  base:
    description: The commit to measure against, in place of the request's base or the push's start
    default: ""
  history:
    description: A history to add each push to
    default: ""
  name:
    description: Tells this job's comment, results and series from those of other jobs
    default: opscope
  package:
    description: The path or the URL of an archive of Opscope, which spares building it
    default: ""
  token:
    description: For the comment, with the right to write pull requests
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: sources
      if: inputs.package == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        sum=$(find . -type f -not -path './build/*' -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        printf 'hash=%s\npackages=%s\n' "${sum:0:16}" "$PWD/build/packages" >>"$GITHUB_OUTPUT"
    - if: inputs.package == ''
      uses: actions/cache@v4
      with:
        path: ${{ steps.sources.outputs.packages }}
        key: opscope-${{ runner.arch }}-${{ steps.sources.outputs.hash }}
    - shell: bash
      run: python3 "$GITHUB_ACTION_PATH/gate.py"
      env:
        OPSCOPE_CI_MODEL: ${{ inputs.model }}
        OPSCOPE_CI_RUN: ${{ inputs.run }}
        OPSCOPE_CI_BUILD: ${{ inputs.build }}
        OPSCOPE_CI_RECORD: ${{ inputs.record }}
        OPSCOPE_CI_GATES: ${{ inputs.gates }}
        OPSCOPE_CI_UNDECIDED: ${{ inputs.undecided }}
        OPSCOPE_CI_BASE: ${{ inputs.base }}
        OPSCOPE_CI_HISTORY: ${{ inputs.history }}
        OPSCOPE_CI_NAME: ${{ inputs.name }}
        OPSCOPE_CI_PACKAGE: ${{ inputs.package }}
        OPSCOPE_CI_TOKEN: ${{ inputs.token }}
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: opscope-results
        if-no-files-found: ignore
