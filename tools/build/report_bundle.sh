#!/bin/bash
# Usage: ./report [FILE]
# Runs the bundled tests and `pipit compare`, and writes one report: by default, pipit-report.txt.
file=$(realpath -m -- "${1:-pipit-report.txt}")
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
: >>"$file" || exit
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
export TMPDIR=$work
failures=0

heading() {
  printf '\n## %s\n\n' "$1"
  echo "pipit: $1" >&2
}

# step ARGUMENT...: runs pipit. A failure is noted, and ends nothing.
step() {
  local status=0
  heading "pipit $*"
  timeout --foreground --kill-after=5 "${TIMEOUT:-900}" ./pipit "$@" 2>&1 </dev/null || status=$?
  ((status == 0)) && return
  ((++failures, status == 124)) && echo "FAILED: timed out" || echo "FAILED: exit status $status"
}

# Of the bundle's output, the tests that failed and the summary stay.
tests() {
  heading Tests
  ./run 2>&1 | tee "$work/tests" | grep -a --line-buffered -E '^(== |FAILED: )' >&2
  ((PIPESTATUS[0] == 0)) || ((++failures))
  awk 'function flush() { if (keep) printf "%s", text; text = ""; keep = 0 }
    /^== / { flush() }
    /^FAILED: / { keep = 1 }
    { text = text $0 "\n" }
    END { keep = 1; flush() }' "$work/tests"
}

write_report() {
  echo "# $(./pipit --version 2>&1), commit ${PIPIT_COMMIT:-unknown}, on $(uname -sm)"
  heading "Left out"
  echo "- The output of the tests that passed. The summary names each skipped case."
  echo "- The tests that need Python, and all published models."
  echo "- Timings at tf32, and at fp32 for all but gemm."
  echo "- cuBLAS and cuDNN, unless 'pipit devices' finds them."
  echo "- The names of the host and the user, and the paths of their folders."
  local name family
  for name in ONLY KERNEL_ONLY KERNEL_BRIEF PIPIT_CUDA_LIMITS CUDA_FORCE_PTX_JIT; do
    [[ ! ${!name} ]] || echo "- What $name=${!name} leaves out."
  done
  step devices
  tests
  # One process for each family, so that a CUDA error spoils no other.
  for family in $(./pipit compare --plan 2>/dev/null | cut -d ' ' -f 1 | uniq); do
    step compare "$family" --precision fp16
  done
  step compare gemm --precision fp32
  printf '\n## %d steps failed\n' "$failures"
}

# hide TEXT REPLACEMENT [BOUNDARY]: a sed command that replaces the literal TEXT.
hide() {
  [[ $1 && $1 != / ]] || return 0
  # shellcheck disable=SC2001  # Only bash 5.2 can refer to the match.
  echo "s/$3$(sed 's|[][\/.*^$]|\\&|g' <<<"$1")$3/$2/gI"
}

hide_private_names() {
  local host=${HOSTNAME:-$(uname -n)}
  hide "$(pwd -P)" BUNDLE
  hide "$PWD" BUNDLE
  hide "$work" TMP
  hide "$(realpath -m "${HOME:-/}")" HOME
  hide "$HOME" HOME
  hide "$host" HOST '\b'
  hide "${host%%.*}" HOST '\b'
  hide "$(id -un 2>/dev/null)" USER '\b'
  hide "$USER" USER '\b'
}

# Lines reach the file at once, so that an interrupted run keeps what it has.
hide_private_names >"$work/hide.sed"
{ write_report && ((failures == 0)); } | LC_ALL=C sed -u -f "$work/hide.sed" >"$file"
statuses=("${PIPESTATUS[@]}")
((statuses[1] == 0)) || exit
echo "pipit: wrote $file; please read it, and send it to us" >&2
exit "${statuses[0]}"
