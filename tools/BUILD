exports_files([
    "bazel",
    "gpu_report",
])
