#!/bin/bash
# Usage: [JOBS=N] [TIMEOUT=SECONDS] [ONLY=REGEX] ./run [PREFIX...]
# Runs the bundled tests, each behind PREFIX, such as `compute-sanitizer --error-exitcode 1`.
# A line of tests.txt is a test's path, and then its number of shards or the word "alone".
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
export PIPIT_REQUIRE_GPU=1 LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
prefix=("$@")

# Each job has a CUDA context, and some open cuDNN. Four leave each 2 GB of an 8 GB card.
most_jobs=${JOBS:-$(($(nproc) < 4 ? $(nproc) : 4))}
[[ $most_jobs =~ ^[1-9][0-9]*$ ]] || { echo "JOBS is '$JOBS': use a number from 1 up" >&2 && exit 2; }

work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
: >"$work/verdicts"

# verdicts TEST LOG: a line of "VERDICT<tab>TEST<tab>CASE" for each case in cmocka's output.
# A case that started, and neither passed nor skipped, failed or crashed.
verdicts() {
  awk -v test="$1" '
    function end(verdict) { if (name != "") print verdict "\t" test "\t" name; name = "" }
    sub(/.*\[ RUN      \] /, "") { end("failed"); name = $0 (seen[$0]++ ? " #" seen[$0] : "") }
    /\[       OK \]/ { end("passed") }
    /\[  SKIPPED \]/ { end("skipped") }
    /\[  FAILED  \]/ { end("failed") }
    END { end("failed") }' "$2"
}

# job TEST SHARD SHARDS: runs it, and then prints its output in one piece.
job() {
  local title=$1 folder reason='' start=$SECONDS
  (($3 == 1)) || title="$1, shard $(($2 + 1)) of $3"
  folder=$(mktemp -d -p "$work") && mkdir "$folder/tmp"
  TEST_TMPDIR=$folder/tmp TEST_SHARD_INDEX=$2 TEST_TOTAL_SHARDS=$3 \
    timeout --kill-after=5 "${TIMEOUT:-300}" "${prefix[@]}" "./$1" &>"$folder/log" </dev/null 9>&- &
  trap 'reason=interrupted; kill $!; wait $!' TERM
  wait $! 2>/dev/null
  local status=$?
  trap '' TERM
  verdicts "$1" "$folder/log" >"$folder/verdicts"
  ((status == 0)) || : "${reason:=exit status $status}"
  ((status != 124)) || reason="timed out"
  if grep -aq ^failed "$folder/verdicts"; then
    : "${reason:=a case did not pass}"
  elif [[ $reason ]]; then
    printf 'failed\t%s\t(%s)\n' "$1" "$reason" >>"$folder/verdicts"
  fi
  flock 9
  cat "$folder/verdicts" >&9
  echo "== $title ($((SECONDS - start)) s)"
  # Thousands of cases pass, and the count stands for them.
  grep -avE '^\[( RUN      |       OK |==========|  PASSED  )\]' "$folder/log"
  [[ ! $reason ]] || echo "FAILED: $title ($reason)"
  rm -rf "$folder"
} 9>>"$work/verdicts"

# A case that several shards share counts once. It failed if any part did, or else passed if any did.
count() {
  sort "$work/verdicts" | awk -F '\t' '
    seen[$2 FS $3]++ { next }
    { total[$1]++ }
    $1 != "passed" { print $1 ": " $2 " " $3 }
    END {
      printf "%d passed, %d failed, %d skipped\n", total["passed"], total["failed"], total["skipped"]
      exit !total["passed"] || total["failed"]
    }'
}

wait_until_at_most() { while (($(jobs -pr | wc -l) > $1)) && [[ ! $interrupted ]]; do wait -n; done; }

interrupted=''
trap 'interrupted=yes; jobs -pr | xargs -r kill' INT TERM
while read -r test shards; do
  grep -qE -- "${ONLY:-.}" <<<"$test" || continue
  others=$((most_jobs - 1))
  [[ $shards != alone ]] || others=0 shards=1
  for ((shard = 0; shard < ${shards:=1}; shard++)); do
    wait_until_at_most "$others"
    if [[ $interrupted ]]; then
      printf 'failed\t%s\t(not started)\n' "$test" >>"$work/verdicts"
    else
      job "$test" "$shard" "$shards" &
    fi
  done
done <tests.txt
until wait; do :; done
echo "== Summary"
count
