#!/bin/bash
# The program behind every pipit_py_test. Its arguments are Python, then those for pytest.
export PYTHONPATH=$PWD PYTHONDONTWRITEBYTECODE=1
exec "$1" -m pytest -ra -p no:cacheprovider --rootdir=. \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY:-}" "${@:2}"
