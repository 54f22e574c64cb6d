// What this process may use of the CPU.
#ifndef OPS_CORE_MACHINE_H
#define OPS_CORE_MACHINE_H

#include "ops/core/op.h"

OP_BEGIN_C

op_isa op_best_isa(void);
// Whether vectors of that set's width can add up products of bytes.
bool op_has_vnni(op_isa isa);
// Sets the best, or the one that $PIPIT_CPU_ISA names if that is less, and then without VNNI.
PIPIT_MUST_USE pipit_status op_choose_isa(op_target *target);

// The CPUs in the affinity mask, within the quota of each cgroup that holds the process. `root`
// goes in front of /proc and /sys.
int op_usable_cpus(const char *root);

OP_END_C

#endif  // OPS_CORE_MACHINE_H
