#!/bin/bash
# Runs every linter, even after one has failed. With `fix`, rewrites the sources instead. clang-tidy needs `make test-build`.
# Usage: tools/lint/run.sh [fix | format|layers|ruff|mypy|tidy ...]
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

# The files that match these patterns, tracked or new, each ended by a zero byte.
files() {
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -r -d '' file; do
    if [[ -e $file ]]; then printf '%s\0' "$file"; fi
  done
}

clang_format() { files '*.c' '*.cpp' '*.h' '*.cu' '*.cuh' '*.js' | xargs -0 clang-format-19 "$@"; }

lint_format() { clang_format --dry-run --Werror; }
lint_layers() { .venv/bin/python tools/lint/layers.py; }
lint_ruff() { .venv/bin/ruff check --quiet && .venv/bin/ruff format --quiet --diff; }
lint_mypy() { files '*.py' ':!tests' | xargs -0 .venv/bin/mypy --strict --no-error-summary; }
lint_tidy() { .venv/bin/python tools/lint/tidy.py; }
lint_fix() { clang_format -i && .venv/bin/ruff format --quiet && .venv/bin/ruff check --quiet --fix; }

(($#)) || set -- format layers ruff mypy tidy
status=0
for linter in "$@"; do
  start=$SECONDS
  if "lint_$linter"; then result=passed; else result=FAILED status=1; fi
  echo "$linter $result in $((SECONDS - start)) s"
done
exit $status
