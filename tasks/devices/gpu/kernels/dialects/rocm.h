// The kernels' dialect, for hipRTC. common.cu lists what a dialect defines.

typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define ALIGNED(bytes) alignas(bytes)
#define DYNAMIC_SHARED(type, name, most) extern __shared__ type name[]
#define either(is_local, local, global) (*((is_local) ? (local) : (global)))

// A wavefront of 64 is two warps.
typedef int Warp;
constexpr Warp warp = 0;
#define ballot(vote) ((unsigned int)(__ballot((vote) != 0) >> (__lane_id() & 32)))
#define from_lane(value, lane) __shfl(value, lane, 32)
#define sync_warp() (__threadfence_block(), __builtin_amdgcn_wave_barrier())

#define __ldcs(place) (*(place))
#define __ldcg(place) __hip_atomic_load(place, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define __stcg(place, value) \
  __hip_atomic_store(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define __ffs(word) __builtin_ffs(word)  // HIP's is unsigned

// HIP's own take only arguments of one type.
#define min(a, b) ({ const __typeof__((a) + (b)) a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define max(a, b) ({ const __typeof__((a) + (b)) a_ = (a), b_ = (b); a_ > b_ ? a_ : b_; })

FUNCTION void atomicAdd(i64* place, i64 value) { atomicAdd((u64*)place, (u64)value); }
