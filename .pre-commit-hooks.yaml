- id: nomp-lint
  name: nomp-lint
  description: Check nomp pragmas, OpenACC directives and domain files
  entry: nomp-lint
  language: python
  files: \.(c|nomp)$
