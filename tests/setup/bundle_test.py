"""The GPU test bundle's scripts, on pretend tests and a pretend pipit."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest


def cmocka(**verdicts):
    """A command that prints what cmocka would."""
    marks = {"ok": "       OK ", "skip": "  SKIPPED ", "fail": "  FAILED  "}
    lines = [f"[ RUN      ] {name}\n[{marks[end]}] {name}\n" for name, end in verdicts.items()]
    return f"printf '{''.join(lines)}'"


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


def bundle(folder, tests):
    """`tests` maps each line of tests.txt to that test's commands."""
    for line, body in tests.items():
        script(folder / line.split()[0], body)
    (folder / "tests.txt").write_text("".join(line + "\n" for line in tests))
    shutil.copy("tools/build/report_bundle.sh", folder / "report")
    return shutil.copy("tools/build/run_bundle.sh", folder / "run")


def call(*command, cwd=None, **env):
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | env)


def test_jobs_run_side_by_side_but_for_a_timed_test(tmp_path):
    meeting = "touch $TEST_SHARD_INDEX; until [[ -e 0 && -e 1 && -e 2 ]]; do sleep 0.01; done"
    ending = "sleep 0.$TEST_SHARD_INDEX; touch $TEST_SHARD_INDEX.ended"
    tests = {
        "long 3": f"{meeting}; {ending}; {cmocka(a='ok')}",
        "timed alone": f"[[ -e 1.ended && -e 2.ended ]] && {cmocka(a='ok')}",
    }
    done = call(bundle(tmp_path, tests), JOBS="3", TIMEOUT="60")
    assert done.stdout.endswith("\n2 passed, 0 failed, 0 skipped\n")
    assert done.returncode == 0


def test_one_job_runs_one_test_at_a_time(tmp_path):
    body = f"mkdir busy && touch $TEST_TMPDIR/own && sleep 0.05 && rmdir busy && {cmocka(a='ok')}"
    run = bundle(tmp_path, {"first 2": body, "second 1": body, "second_too 1": body})
    assert call(run, JOBS="1").stdout.endswith("\n3 passed, 0 failed, 0 skipped\n")
    assert call(run, ONLY="second$").stdout.endswith("\n1 passed, 0 failed, 0 skipped\n")
    assert call(run, ONLY="third").returncode == 1
    assert "JOBS is '0'" in call(run, JOBS="0").stderr


def test_a_case_in_several_shards_counts_once(tmp_path):
    first, second = cmocka(a="ok", b="ok", c="skip"), cmocka(a="skip", b="fail", c="skip")
    body = f"if ((TEST_SHARD_INDEX == 0)); then {first}; else {second}; fi"
    done = call(bundle(tmp_path, {"t 2": body}))
    assert done.stdout.endswith("failed: t b\nskipped: t c\n1 passed, 1 failed, 1 skipped\n")
    assert done.returncode == 1


def test_an_interrupted_run_ends_its_tests_and_counts_the_rest_as_failed(tmp_path):
    run = bundle(
        tmp_path, {"t 1": "echo $$ >id; mv id pid; exec sleep 1000", "u 1": cmocka(a="ok")}
    )
    env = os.environ | {"JOBS": "1"}
    with subprocess.Popen([run], stdout=subprocess.PIPE, text=True, env=env) as running:
        while not (tmp_path / "pid").exists():
            time.sleep(0.01)
        running.send_signal(signal.SIGTERM)
        output = running.communicate()[0]
    assert output.endswith(
        "t (interrupted)\nfailed: u (not started)\n0 passed, 2 failed, 0 skipped\n"
    )
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


@pytest.mark.parametrize(
    "kind, output, status, counts",
    [
        ("right", "passed   a\ncpu node a: 1 ran\npassed   b", 0, (2, 0, 0)),
        ("right", "passed   a\nFAILED   b: differs", 1, (1, 1, 0)),
        ("right", "refused  a: no\npassed   b", 1, (1, 1, 0)),
        ("right", "passed   a", 139, (1, 1, 0)),
        ("right", "passed   a\npassed   b", 139, (2, 1, 0)),
        ("on_device", "passed   a\ncpu node a: 1 ran\npassed   b", 0, (1, 1, 0)),
        ("refused", "refused  a: no\npassed   b", 1, (1, 1, 0)),
        ("skipped", "passed   a\npassed   b", 0, (0, 0, 2)),
    ],
)
def test_onnx_cases_are_counted_by_what_is_expected(tmp_path, kind, output, status, counts):
    run = bundle(tmp_path, {"cases 1": ""})
    shutil.copy("tests/onnx/check_archive.sh", tmp_path / "cases")
    script(tmp_path / "pipit", f"echo '{output}'; exit {status}")
    with tarfile.open(tmp_path / "cases.tar", "w") as archive:
        for name in "ab":
            archive.addfile(tarfile.TarInfo(f"{kind}/{name}/model.onnx"))
    assert call(run).stdout.endswith("\n{} passed, {} failed, {} skipped\n".format(*counts))


PIPIT = """case $* in
  --version) echo pipit 9.9 ;;
  devices) echo "cuda:0 Pretend card" ;;
  *--plan) printf 'gemm a\\ngemm b\\nconv c\\n' ;;
  "compare gemm "*16) echo "lost the card"; exit 1 ;;
  *) echo "table of $2" ;;
esac"""


def test_the_report_goes_on_after_failures_and_holds_nothing_private(tmp_path):
    home = tmp_path / "home/j.doe [x]"
    checkout, folder = home / "pipit", tmp_path / "gpu_bundle"
    leak = 'echo "$HOME/a $(id -un)@$(uname -n) $PWD/b $TEST_TMPDIR"'
    tests = {
        "bad 1": f"echo the cause; {leak}; {cmocka(a='fail')}; exit 1",
        "good 1": f"echo chatter; {cmocka(a='ok', b='skip')}",
    }
    bundle(folder, tests)
    script(folder / "pipit", PIPIT)
    script(
        checkout / "tools/bazel",
        f"mkdir bazel-bin; tar czf bazel-bin/${{2#//:}}.tar.gz -C {tmp_path} gpu_bundle",
    )
    script(home / "bin/git", "echo abc123-dirty")
    command = shutil.copy("tools/gpu_report", checkout / "tools")
    path = f"{home}/bin:{os.environ['PATH']}"
    done = call(command, cwd=home, HOME=str(home), PATH=path, KERNEL_BRIEF="1")
    assert done.returncode == 1 and "pipit-report.txt" in done.stderr

    report = (home / "pipit-report.txt").read_text()
    for part in [
        "pipit 9.9, commit abc123-dirty",
        "KERNEL_BRIEF=1",
        "Pretend card",
        "the cause\nHOME/a USER@HOST BUNDLE/b TMP/",
        "skipped: good b\n1 passed, 1 failed, 1 skipped\n",
        "lost the card\nFAILED: exit status 1",
        "table of conv",
        "table of gemm",
        "2 steps failed",
    ]:
        assert part in report
    for part in ["chatter", "j.doe", f"{getpass.getuser()}@", f"@{socket.gethostname()}"]:
        assert part not in report
