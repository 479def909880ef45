- id: qe-check
  name: Check translations
  description: Fails on a critical or major finding. pre-commit installs Precedent into an environment of its own.
  entry: qe check --fail_on major
  language: python
  language_version: python3.15
  files: &translation_files '\.(po|xlf|xliff|sdlxliff|mqxliff|mxliff|xcstrings)$'
  require_serial: true
- id: qe-check-installed
  name: Check translations
  description: The same check, with the qe command on the PATH.
  entry: qe check --fail_on major
  language: system
  files: *translation_files
  require_serial: true
