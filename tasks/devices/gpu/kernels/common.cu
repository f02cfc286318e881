// Shared by every CUDA source. sources.py puts the constants of layout.py and edges.py before it.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 WHOLE_WARP = 0xffffffffu;

// The SLICE and SUBROW records of layout.py.
struct alignas(16) Slice {
  i64 address;
  u32 first_row;
  u16 width;
  u16 segment;
};

struct alignas(8) Subrow {
  u32 start;
  u16 row;
  u16 length;
};

__device__ __forceinline__ i64 thread_number() {
  return (i64)blockIdx.x * blockDim.x + threadIdx.x;
}
