#include "ops/core/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

op_isa op_best_isa(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return wide ? OP_ISA_AVX512 : OP_ISA_AVX2;
  }
#endif
  return OP_ISA_PORTABLE;
}

bool op_has_vnni(op_isa isa) {
#ifdef __x86_64__
  unsigned features = 0, unused;
  if (isa == OP_ISA_AVX512) return __builtin_cpu_supports("avx512vnni");
  // Not every compiler has a name for AVX-VNNI.
  if (isa == OP_ISA_AVX2) __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return features >> 4 & 1;
#else
  return false;
#endif
}

pipit_status op_choose_isa(op_target *target) {
  static const char *const names[] = {"portable", "avx2", "avx512"};
  const char *limit = getenv("PIPIT_CPU_ISA");
  target->isa = op_best_isa();
  target->vnni = (!limit || !*limit) && op_has_vnni(target->isa);
  if (!limit || !*limit) return PIPIT_OK;
  for (int i = 0; i < OP_COUNT(names); i++) {
    if (strcmp(limit, names[i]) != 0) continue;
    target->isa = OP_MIN(target->isa, (op_isa)i);
    return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_INVALID, "PIPIT_CPU_ISA is '%s': use portable, avx2 or avx512", limit);
}

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

// A word of a file as a number: 0 if it is missing, or is "max".
static long long read_number(const char *folder, const char *name, int place) {
  char words[2][32] = {"", ""};
  FILE *file = open_in(folder, name);
  if (!file) return 0;
  int count = fscanf(file, "%31s %31s", words[0], words[1]);
  fclose(file);
  return place < count ? strtoll(words[place], NULL, 10) : 0;
}

// Goes up to the mount, which in a container may be all that is seen of the group's path.
static int within_quotas(int cpus, const char *root, bool unified, const char *group) {
  char folder[PATH_MAX];
  int length =
      snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s/", root, unified ? "" : "/cpu", group);
  if (length >= PATH_MAX) return cpus;
  const char *mount_end = folder + length - strlen(group) - 1;
  for (char *slash; (slash = strrchr(mount_end, '/'));) {
    *slash = '\0';
    long long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    if (quota > 0 && period > 0) cpus = (int)OP_MIN(cpus, OP_MAX(quota / period, 1));
  }
  return cpus;
}

int op_usable_cpus(const char *root) {
  cpu_set_t allowed[8];  // room for the most CPUs that Linux takes
  int cpus =
      sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
  FILE *groups = open_in(root, "proc/self/cgroup");
  if (!groups) return cpus;
  // Each line is "0::/path" in version 2, and such as "3:cpu,cpuacct:/path" in version 1.
  for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
    for (const char *name; group && (name = strsep(&controllers, ","));) {
      if (!*name || !strcmp(name, "cpu")) cpus = within_quotas(cpus, root, !*name, group);
    }
  }
  fclose(groups);
  return cpus;
}
