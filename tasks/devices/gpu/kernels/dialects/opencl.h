// The kernels' dialect, for OpenCL C 1.2 and later. common.cu lists what a dialect defines.
// opencl/program.py rewrites each KERNEL's heading, and defines SUBGROUP and INLINE_PTX.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

typedef ulong u64;
typedef long i64;

#define FUNCTION static inline __attribute__((overloadable, always_inline))
// Intel's compiler for CPUs can crash if it is made to inline the sweep's.
#define LONG_FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define DYNAMIC_SHARED(type, name, most) __local type name[most]
#define either(is_local, near, far) ((is_local) ? *(near) : *(far))

#define threadIdx ((uint2)(get_local_id(0)))
#define blockIdx ((uint2)(get_group_id(0)))
#define blockDim ((uint2)(get_local_size(0)))
#define gridDim ((uint2)(get_num_groups(0)))
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define __threadfence() mem_fence(CLK_GLOBAL_MEM_FENCE)

#define __ldg(place) (*(place))
#define __ldcs(place) (*(place))
#define __ldcg(place) (*(volatile GLOBAL __typeof__(*(place) + 0)*)(place))
#define __stcg(place, value) (__ldcg(place) = (value))
#define __popc(word) ((int)popcount((uint)(word)))
#define __clz(word) ((int)clz((uint)(word)))
#define __umulhi(a, b) mul_hi((uint)(a), (uint)(b))
#define __int_as_float as_float
#define __float_as_int as_int
#define __double_as_longlong as_long
#define greater_bytes(a, b) as_uint((max)(as_uchar4(a), as_uchar4(b)))
FUNCTION int __ffs(uint word) { return 32 - __clz(word & -word); }

// OpenCL's own take only arguments of one type.
#undef min
#undef max
#define min(a, b) ({ const __typeof__((a) + (b)) a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define max(a, b) ({ const __typeof__((a) + (b)) a_ = (a), b_ = (b); a_ > b_ ? a_ : b_; })

#define ATOMICS(T, atomic)                                                                     \
  FUNCTION T atomicAdd(GLOBAL T* at, T value) { return atomic##_add(at, value); }              \
  FUNCTION T atomicAdd(LOCAL T* at, T value) { return atomic##_add(at, value); }               \
  FUNCTION T atomicMin(GLOBAL T* at, T value) { return atomic##_min(at, value); }              \
  FUNCTION T atomicMax(GLOBAL T* at, T value) { return atomic##_max(at, value); }              \
  FUNCTION T atomicCAS(GLOBAL T* at, T old, T value) { return atomic##_cmpxchg(at, old, value); } \
  FUNCTION T atomicCAS(LOCAL T* at, T old, T value) { return atomic##_cmpxchg(at, old, value); }
ATOMICS(int, atomic) ATOMICS(uint, atomic) ATOMICS(long, atom) ATOMICS(ulong, atom)
#define atomicOr atomic_or
#define atomicAnd atomic_and

#if INLINE_PTX
FUNCTION void atomicAdd(GLOBAL float* at, float value) {
  __asm__ volatile("red.global.add.f32 [%0], %1;" ::"l"(at), "f"(value) : "memory");
}
FUNCTION void atomicAdd(GLOBAL double* at, double value) {
  __asm__ volatile("red.global.add.f64 [%0], %1;" ::"l"(at), "d"(value) : "memory");
}
#endif
#define FLOAT_ATOMIC(SPACE, T, Bits)                                                       \
  FUNCTION void atomicAdd(SPACE T* at, T value) {                                          \
    for (Bits seen = as_##Bits(*at), old = ~seen; seen != old;) {                          \
      old = seen;                                                                          \
      seen = atomicCAS((SPACE Bits*)at, old, as_##Bits(as_##T(old) + value));              \
    }                                                                                      \
  }
#if !INLINE_PTX
FLOAT_ATOMIC(GLOBAL, float, uint) FLOAT_ATOMIC(GLOBAL, double, ulong)
#endif
FLOAT_ATOMIC(LOCAL, double, ulong)

FUNCTION void atomicMax(LOCAL ulong* at, ulong value) { atom_max(at, value); }

// For counters that never pass `most`.
FUNCTION uint atomicInc(GLOBAL uint* at, uint most) {
  const uint old = atomic_inc(at);
  if (old == most) *at = 0;
  return old;
}

// Each kernel has `warp`, 32 words of local memory.
typedef LOCAL uint* Warp;
#define ballot(vote) ballot_of(warp, (vote) != 0)
#define from_lane(value, lane) value_of(warp, value, (lane) & 31)
#define __syncthreads_count(vote) count_of(warp, vote)
#define __syncthreads_and(vote) (!count_of(warp, !(vote)))

FUNCTION uint count_of(Warp warp, bool vote) {
  if (threadIdx.x == 0) *warp = 0;
  __syncthreads();
  if (vote) atomic_inc(warp);
  __syncthreads();
  const uint count = *warp;
  __syncthreads();
  return count;
}

#if INLINE_PTX  // NVIDIA's driver has no subgroups

#define sync_warp() __asm__ volatile("bar.warp.sync -1;" ::: "memory")
FUNCTION uint ballot_of(Warp warp, bool vote) {
  uint lanes;
  __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                   : "=r"(lanes) : "r"((uint)vote));
  return lanes;
}
FUNCTION uint value_of(Warp warp, uint value, int lane) {
  __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
  return value;
}

#elif SUBGROUP  // of one warp or two, whose lanes run in step

#define sync_warp() mem_fence(CLK_LOCAL_MEM_FENCE)
FUNCTION uint ballot_of(Warp warp, bool vote) {
  const uint4 lanes = sub_group_ballot(vote);
  return get_sub_group_local_id() < 32 ? lanes.x : lanes.y;
}
FUNCTION uint value_of(Warp warp, uint value, int lane) {
  return sub_group_shuffle(value, (get_sub_group_local_id() & 32) + lane);
}

#else  // a block is one warp, whose lanes meet in local memory

#define sync_warp() __syncthreads()
FUNCTION uint ballot_of(Warp warp, bool vote) {
  warp[threadIdx.x] = (uint)vote << threadIdx.x;
  __syncthreads();
  uint lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= warp[lane];
  __syncthreads();
  return lanes;
}
FUNCTION uint value_of(Warp warp, uint value, int lane) {
  warp[threadIdx.x] = value;
  __syncthreads();
  value = warp[lane];
  __syncthreads();
  return value;
}

#endif

FUNCTION ulong value_of(Warp warp, ulong value, int lane) {
  const uint high = value_of(warp, (uint)(value >> 32), lane);
  return upsample(high, value_of(warp, (uint)value, lane));
}
#define VALUE_AS_BITS(T, Bits)                              \
  FUNCTION T value_of(Warp warp, T value, int lane) {       \
    return as_##T(value_of(warp, as_##Bits(value), lane));  \
  }
VALUE_AS_BITS(int, uint) VALUE_AS_BITS(float, uint)
VALUE_AS_BITS(long, ulong) VALUE_AS_BITS(double, ulong)
