"""Packs programs and tests for a machine that has a GPU and no Bazel."""

_PACK = """
set -eo pipefail
archive=$1 top=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
while (($#)); do
  install -D "$1" "$stage/$top/$2"
  [[ -x $1 ]] || chmod a-x "$stage/$top/$2"
  shift 2
done
tar -C "$stage" --sort=name --mtime=2000-01-01 --owner=0 --group=0 -cf - "$top" | gzip -1 >"$archive"
"""

def _gpu_bundle(ctx):
    test_list = ctx.actions.declare_file(ctx.label.name + "_tests.txt")
    tests = ctx.attr.sharded_tests | {test: "1" for test in ctx.attr.tests} | {test: "alone" for test in ctx.attr.timed_tests}
    ctx.actions.write(test_list, "".join([
        "{} {}\n".format(test[DefaultInfo].files_to_run.executable.short_path, shards)
        for test, shards in tests.items()
    ]))

    # Each file keeps its path in the repository, so that tests find their data as under Bazel.
    contents = {
        "run": ctx.file._run,
        "report": ctx.file._report,
        "tests.txt": test_list,
        "lib/libcmocka.so.0": ctx.file._cmocka,
    }
    for target in tests.keys() + ctx.attr.data:
        info = target[DefaultInfo]
        for file in info.files.to_list() + info.default_runfiles.files.to_list():
            contents[file.short_path] = file

    archive = ctx.actions.declare_file(ctx.label.name + ".tar.gz")
    arguments = ctx.actions.args().add(archive).add(ctx.label.name)
    for path, file in contents.items():
        arguments.add(file).add(path)
    ctx.actions.run_shell(
        command = _PACK,
        arguments = [arguments],
        inputs = contents.values(),
        outputs = [archive],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([archive]))

gpu_bundle = rule(
    _gpu_bundle,
    doc = "NAME.tar.gz: a folder NAME with the tests, their data, `data`, and the scripts `run` and `report`.",
    attrs = {
        "tests": attr.label_list(doc = "cmocka tests. Their `args` and `env` do not travel."),
        "sharded_tests": attr.label_keyed_string_dict(doc = "Long ones, with their numbers of shards."),
        "timed_tests": attr.label_list(doc = "Those that need the card to themselves."),
        "data": attr.label_list(allow_files = True),
        "_cmocka": attr.label(default = "@system//:libcmocka.so.0", allow_single_file = True),
        "_report": attr.label(default = ":report_bundle.sh", allow_single_file = True),
        "_run": attr.label(default = ":run_bundle.sh", allow_single_file = True),
    },
)
