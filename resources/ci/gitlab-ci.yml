# An example for .gitlab-ci.yml. In the project's CI/CD variables, set
#   OPSCOPE_SOURCE      the Git URL at which you keep Opscope
#   OPSCOPE_CI_PACKAGE  the URL of an archive of it; without one, each job builds it
#   OPSCOPE_CI_TOKEN    a project access token with the scope api, for the comment
opscope:
  image: python:3.12-bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: opscope-$CI_COMMIT_REF_SLUG
  variables:
    OPSCOPE_CI_RUN: python3 export.py
    OPSCOPE_CI_MODEL: model.onnx
    OPSCOPE_CI_RECORD: --seconds 60
    OPSCOPE_CI_GATES: --fail-slower 3% --fail-memory 10%
    OPSCOPE_CI_HISTORY: speed.history
  cache:
    key: speed-history-$CI_COMMIT_REF_SLUG
    paths: [speed.history]
    when: always
  script:
    - tools=$(mktemp -d)
    - git clone --quiet --depth=1 "$OPSCOPE_SOURCE" "$tools"
    - python3 "$tools/resources/ci/gate.py"
  artifacts:
    when: always
    paths: [opscope-results]
    reports:
      junit: opscope-results/junit.xml
