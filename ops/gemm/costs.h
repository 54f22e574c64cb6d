// The constants of the cost models that choose a product's tiling. They were fitted on an H200,
// with cold weights for the small products. The portable GEMM's count a multiprocessor's cycles,
// and its model takes what differs most between cards from op_target. //tools/tune:costs measures
// another card and prints this table anew: see docs/products.md.
#ifndef OPS_GEMM_COSTS_H
#define OPS_GEMM_COSTS_H

// X(name, value). A name ends in its unit, and "kresult" is a thousand results of a tile.
// clang-format off
#define GEMM_COSTS(X)                                                                             \
  /* hopper_small.cu */                                                                           \
  X(small_launch_ns, 142)                                                                         \
  X(small_fill_ns, 841)                  /* more, as the blocks come to fill the card */          \
  X(small_fill_alone_ns, 162)            /* more again, if two cannot share a multiprocessor */   \
  X(small_wave_ns, 710)                                                                           \
  X(small_wave_refill_ns, 36)            /* more, if stages are used again */                     \
  X(small_k_tile_ns, 110)                /* the latency of a K tile's products */                 \
  X(small_k_tile_fp32_ns, 193)                                                                    \
  X(small_mma_ns_per_column, 0.79)       /* for a warpgroup and a K tile */                       \
  X(small_mma_fp32_ns_per_column, 4.1)                                                            \
  X(small_load_ns_per_kib, 5.7)                                                                   \
  X(small_load_busy_ns_per_kib, 3.3)     /* more, on a full card */                               \
  X(small_load_latency_ns, 931)                                                                   \
  X(small_load_unshared_ns, 200)         /* more, for weights that no other tile has read */      \
  X(small_split_ns, 162)                                                                          \
  X(small_split_ns_per_block, 120)                                                                \
  X(small_split_ns_per_kresult, 68)                                                               \
  X(small_store_ns_per_kresult, 177)                                                              \
  /* hopper_large.cu */                                                                           \
  X(large_launch_ns, 1000)                                                                        \
  X(large_pair_launch_ns, 629)                                                                    \
  X(large_k_tile_ns, 39)                                                                          \
  X(large_mma_ns_per_kresult, 17.96875)  /* for a K tile */                                       \
  X(large_load_ns_per_kib, 9)            /* on a full card */                                     \
  X(large_load_latency_ns, 1950)                                                                  \
  X(large_pair_factor, 0.97)             /* of a K tile's time, with multicast */                 \
  X(large_epilogue_ns, 487)                                                                       \
  X(large_epilogue_ns_per_kresult, 95)                                                            \
  X(large_ping_pong_factor, 0.94)        /* of an epilogue's time, under another's products */    \
  X(large_power_ns_per_kresult, 14.7)    /* for a K tile, at the card's power limit */            \
  X(large_power_ns_per_row, 0.63)        /* likewise, for loading a row of `a` or `b` */          \
  /* portable.cuh */                                                                              \
  X(portable_launch_cycles, 3550)                                                                 \
  X(portable_wave_cycles, 340)                                                                    \
  X(portable_k_tile_cycles, 171)               /* the latency of its barrier */                   \
  X(portable_read_bytes_per_cycle, 120)        /* from shared memory */                           \
  X(portable_wmma_copy_bytes_per_cycle, 145)   /* as half of them pass through L1 */              \
  X(portable_l2_bytes_per_cycle, 59.3)         /* for each multiprocessor */                      \
  X(portable_most_flops_per_cycle, 2350)       /* without wgmma, on any card */                   \
  X(portable_tf32_factor, 1.97)                /* of the products' time in fp16 */                \
  X(portable_fp32_factor, 4.67)                                                                   \
  X(portable_unhidden_share, 0.5)              /* with one warp for each scheduler */             \
  X(portable_store_cycles_per_kresult, 167)                                                       \
  X(portable_wave_cycles_per_kresult, 64)                                                         \
  X(portable_partial_cycles_per_kresult, 116)  /* through shared memory */                        \
  X(portable_split_cycles, 2530)                                                                  \
  X(portable_send_cycles_per_kresult, 95.7)                                                       \
  X(portable_join_cycles_per_kresult, 146)     /* for each of the splits */
// clang-format on

#define GEMM_COST_FIELD(name, value) double name;
#define GEMM_COST_VALUE(name, value) value,
typedef struct gemm_costs {
  GEMM_COSTS(GEMM_COST_FIELD)
} gemm_costs;
static const gemm_costs gemm_fitted_costs = {GEMM_COSTS(GEMM_COST_VALUE)};

// A cluster must lie within one group of multiprocessors, so large ones leave about one in 11 over.
static inline int gemm_usable_multiprocessors(int multiprocessors, int cluster_size) {
  return multiprocessors - (cluster_size > 2 ? multiprocessors / 11 : 0);
}

#endif  // OPS_GEMM_COSTS_H
