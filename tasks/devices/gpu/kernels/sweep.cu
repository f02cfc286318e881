// One sweep over slices in the layout of layout.py, compiled after a program's own functions.
//
// Dense tiles and sparse ones have a kernel each. That for dense tiles is persistent.
// Each thread block takes *shifts*, runs of slices that read one segment,
// and keeps that segment of the vector in shared memory. Each warp takes slices of the shift, each
// lane reduces one subrow, and each subrow ends in one atomic.

struct alignas(16) Shift {
  int first;
  int end;
  int segment;
  int unused;
};

// A slice is read once a sweep: keep it from pushing the vectors out of the L2 cache.
template <typename T, int COUNT>
struct alignas(16) Streamed {
  T at[COUNT];

  __device__ __forceinline__ void load(const T* from) {
#pragma unroll
    for (int i = 0; i < COUNT * (int)sizeof(T) / 16; ++i) {
      reinterpret_cast<uint4*>(at)[i] = __ldcs(reinterpret_cast<const uint4*>(from) + i);
    }
  }
};

// Column is u16 in a dense tile, where `sent` starts at the segment, and u32 in a sparse one.
template <typename Column>
__device__ __forceinline__ void sweep_slice(const Slice& slice, const char* data, const Value* __restrict__ sent,
                                            const Value* cached, Value* combined) {
  constexpr int GROUP = 16 / sizeof(Column);
  constexpr Column PADDING = (Column)~0u;
  const int lane = threadIdx.x % LANES;
  const int width = slice.width;
  const int grouped = width / GROUP * GROUP;
  const u16* rows = reinterpret_cast<const u16*>(data + slice.address);
  const Column* columns = reinterpret_cast<const Column*>(rows + LANES);
  const scalar* weights = reinterpret_cast<const scalar*>(columns + LANES * width);

  Value total = identity();
  auto add = [&](Column column, scalar weight) {
    if (column == PADDING) return;
    const bool near = sizeof(Column) == 2 && (CACHED >= SEGMENT || column < CACHED);
    total = merge(total, combine2(weight, near ? cached[column] : sent[column]));
  };

  // Ask for the row and the last few columns first: a short slice then costs one memory latency.
  const u16 row = __ldcs(rows + lane);
  Column last[GROUP - 1];
#pragma unroll
  for (int i = 0; i < GROUP - 1; ++i) {
    last[i] = grouped + i < width ? __ldcs(columns + (grouped + i) * LANES + lane) : PADDING;
  }

#pragma unroll ROUNDS_IN_FLIGHT
  for (int step = 0; step < grouped; step += GROUP) {
    Streamed<Column, GROUP> group;
    Streamed<scalar, GROUP> weight;
    group.load(columns + step * LANES + lane * GROUP);
    if (WEIGHTED) weight.load(weights + step * LANES + lane * GROUP);
#pragma unroll
    for (int i = 0; i < GROUP; ++i) add(group.at[i], WEIGHTED ? weight.at[i] : (scalar)1);
  }

#pragma unroll
  for (int i = 0; i < GROUP - 1; ++i) {
    const bool weighted = WEIGHTED && grouped + i < width;
    add(last[i], weighted ? __ldcs(weights + (grouped + i) * LANES + lane) : (scalar)1);
  }
  merge_atomically(combined + slice.first_row + row, total);
}

__device__ __forceinline__ void sweep_tight(const Slice& slice, const char* data, const Value* __restrict__ sent,
                                            const Value* cached, Value* combined) {
  const int lane = threadIdx.x % LANES;
  const u16* rows = reinterpret_cast<const u16*>(data + slice.address);
  const unsigned char* steps = reinterpret_cast<const unsigned char*>(rows + 2 * LANES);
  const scalar* weights = reinterpret_cast<const scalar*>(steps + LANES * MAX_SUBROW);
  const u16 row = __ldcs(rows + lane);
  u32 column = __ldcs(rows + LANES + lane);

  Value total = identity();
#pragma unroll ROUNDS_IN_FLIGHT
  for (int place = 16 * lane; place < LANES * MAX_SUBROW; place += 16 * LANES) {
    Streamed<unsigned char, 16> step;
    Streamed<scalar, 16> weight;
    step.load(steps + place);
    if (WEIGHTED) weight.load(weights + place);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      column += step.at[i];
      const bool near = CACHED >= SEGMENT || column < CACHED;
      total = merge(total, combine2(WEIGHTED ? weight.at[i] : (scalar)1, near ? cached[column] : sent[column]));
    }
  }
  merge_atomically(combined + slice.first_row + row, total);
}

// A warp for each sparse slice. It uses no shared memory, which leaves the L1 cache to the gathers.
// Thread blocks start in order, so all that are running read the same band of the vector.
extern "C" __global__ void __launch_bounds__(SPARSE_THREADS)
    sweep_sparse(const Slice* __restrict__ slices, int first, int end, const char* data,
                 const Value* __restrict__ sent, Value* combined) {
  const i64 index = first + thread_number() / LANES;
  if (index >= end) return;
  const Slice slice = slices[index];
  sweep_slice<u32>(slice, data, sent, nullptr, combined);
}

// Slices' addresses count from `data`, which is null for resident blocks.
// `ticket` is zero at the launch, and the last thread block to finish makes it zero again.
extern "C" __global__ void __launch_bounds__(SWEEP_THREADS, 1)
    sweep(const Slice* __restrict__ slices, const Shift* __restrict__ shifts, int shift_count,
          u32* ticket, const char* data, const Value* __restrict__ sent, int columns, Value* combined) {
  extern __shared__ Value cached[];
  __shared__ int taken;
  constexpr int WARPS = SWEEP_THREADS / LANES;
  int loaded = SPARSE;

  while (true) {
    if (threadIdx.x == 0) taken = atomicInc(ticket, shift_count + gridDim.x - 1);
    __syncthreads();
    if (taken >= shift_count) return;
    const Shift shift = shifts[taken];
    const int skipped = shift.segment * SEGMENT;

    int index = shift.first + threadIdx.x / LANES;
    Slice next = slices[min(index, shift.end - 1)];
    if (shift.segment != loaded) {
      const int count = min(CACHED, columns - skipped);
#pragma unroll 16
      for (int i = threadIdx.x; i < count; i += SWEEP_THREADS) cached[i] = sent[skipped + i];
      loaded = shift.segment;
      __syncthreads();
    }

    for (; index < shift.end; index += WARPS) {
      const Slice slice = next;
      next = slices[min(index + WARPS, shift.end - 1)];
      if (slice.width == TIGHT) {
        sweep_tight(slice, data, sent + skipped, cached, combined);
      } else {
        sweep_slice<u16>(slice, data, sent + skipped, cached, combined);
      }
    }
    __syncthreads();
  }
}
