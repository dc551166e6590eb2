# Both run what [tool.scorecheck] lists, so that a commit meets the same gate as CI does.
- id: scorecheck-check
  name: scorecheck check
  description: Check the derivations in the documents that pyproject.toml lists.
  entry: scorecheck check
  language: python
  files: (\.(tex|sty|md|mdx|markdown|rst|ipynb|decl)|(^|/)pyproject\.toml)$
  pass_filenames: false
- id: scorecheck-audit
  name: scorecheck audit
  description: Audit the functions that pyproject.toml lists. Name what they import in additional_dependencies.
  entry: scorecheck audit
  language: python
  files: (\.py|(^|/)pyproject\.toml)$
  pass_filenames: false
