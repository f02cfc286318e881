// The kernels' dialect, for NVRTC. common.cu lists what a dialect defines.

typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define ALIGNED(bytes) alignas(bytes)
#define DYNAMIC_SHARED(type, name, most) extern __shared__ type name[]
#define either(is_local, local, global) (*((is_local) ? (local) : (global)))

typedef int Warp;
constexpr Warp warp = 0;
#define ballot(vote) __ballot_sync(~0u, vote)
#define any_lane(vote) __any_sync(~0u, vote)
#define all_lanes(vote) __all_sync(~0u, vote)
#define from_lane(value, lane) __shfl_sync(~0u, value, lane)
#define from_below(value, gap) __shfl_up_sync(~0u, value, gap)
#define from_above(value, gap) __shfl_down_sync(~0u, value, gap)
#define from_across(value, gap) __shfl_xor_sync(~0u, value, gap)
#define sync_warp() __syncwarp()

#define active_lanes() __activemask()
#define greater_bytes __vmaxu4
#if __CUDA_ARCH__ >= 700
#define lanes_alike(value) __match_any_sync(~0u, value)
#endif

FUNCTION void atomicAdd(i64* place, i64 value) { atomicAdd((u64*)place, (u64)value); }
