#!/bin/bash
# Usage: NAME [DEVICE]
# Runs the cases of NAME.tar through `pipit check`, by default on the GPU, and reports them as
# cmocka does. archive_cases.py writes the archive, and says what its folders mean.
set -uo pipefail
archive=$0.tar device=${1:-cuda}
work=$(mktemp -d -p "${TEST_TMPDIR:-/tmp}") || exit
trap 'rm -rf "$work"' EXIT
[[ ! ${TEST_SHARD_STATUS_FILE:-} ]] || touch "$TEST_SHARD_STATUS_FILE"

tar tf "$archive" | sed -n 's|/model\.onnx$||p' |
  awk "NR % ${TEST_TOTAL_SHARDS:-1} == ${TEST_SHARD_INDEX:-0}" >"$work/cases" || exit
tar xf "$archive" -C "$work" -T "$work/cases" || exit

# judge KIND: a case that pipit never reached, as after a crash, fails.
judge() {
  awk -v kind="$1" -v wanted="$([[ $1 == refused ]] && echo refused || echo passed)" '
    FNR == NR { if (sub("^" kind "/", "")) names[++count] = $0; next }
    /^[0-9]+ passed, / { next }
    { name = $1 == "cpu" ? $3 : $2; sub(/:$/, "", name) }
    $1 == wanted { right[name] = 1; next }
    $1 == "cpu" { if (kind == "on_device") right[name] = 0; else next }
    { print }
    END {
      for (i = 1; i <= count; i++) {
        verdict = kind == "skipped" ? "  SKIPPED " : right[names[i]] ? "       OK " : "  FAILED  "
        printf "[ RUN      ] %s/%s\n[%s] %s/%s\n", kind, names[i], verdict, kind, names[i]
        failed += verdict ~ /FAILED/
      }
      exit failed > 0
    }' "$work/cases" -
}

check() {
  local options=()
  [[ $1 != skipped ]] || return 0
  [[ $1 != fp16 ]] || options=(--precision fp16)
  ./pipit check --verbose --device "$device" "${options[@]}" "$work/$1" 2>"$work/notices"
  (($? <= 1))
}

status=0
for folder in "$work"/*/; do
  kind=$(basename "$folder")
  check "$kind" | judge "$kind" || { status=1 && tail "$work/notices"; }
done
exit $status
