// How the operators' kernels read CSR rows, and the few things that a warp does together.

struct Row {
  u32 vertex;  // NO_VERTEX if the item is not among the rows
  u32 degree;
  i64 start;
};

// `Rows.record` of devices/rows.py.
struct Rows {
  const u32* vertices;
  i64 count;
  const i64* offsets;
  const u32* columns;
  const void* weights;
  i64 first_row, end_row, packed;

  __device__ u32 vertex(i64 item) const {
    if (item >= count) return NO_VERTEX;
    const u32 v = vertices ? vertices[item] : (first_row & ~31ll) + item;
    return first_row <= v && v < end_row ? v : NO_VERTEX;
  }

  __device__ Row row(i64 item, u32 v) const {
    if (v == NO_VERTEX) return {v, 0, 0};
    const i64* place = &offsets[packed ? item : v];
    return {v, (u32)(place[1] - place[0]), place[0]};
  }

  __device__ Row row(i64 item) const { return row(item, vertex(item)); }
};

__device__ __forceinline__ int lane_number() { return threadIdx.x % LANES; }

__device__ __forceinline__ bool has(const u32* bits, u32 v) { return bits[v / 32] >> v % 32 & 1; }

// Sets the bit, and says whether this thread was the one that did.
__device__ __forceinline__ bool claim(u32* bits, u32 v) {
  return !has(bits, v) && !(atomicOr(&bits[v / 32], 1u << v % 32) >> v % 32 & 1);
}

// The total over this lane and those below it.
template <class T>
__device__ T warp_scan(T value) {
  for (int gap = 1; gap < LANES; gap *= 2) {
    const T below = __shfl_up_sync(WHOLE_WARP, value, gap);
    if (lane_number() >= gap) value += below;
  }
  return value;
}

template <class T>
__device__ T warp_sum(T value) {
  for (int gap = LANES / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, gap);
  return value;
}

template <class T>
__device__ T warp_min(T value) {
  for (int gap = LANES / 2; gap > 0; gap /= 2) {
    value = min(value, __shfl_xor_sync(WHOLE_WARP, value, gap));
  }
  return value;
}
