// One sweep over slices in the layout of layout.py, compiled after a program's own functions.
//
// Dense tiles and sparse ones have a kernel each. That for dense tiles is persistent.
// Each thread block takes *shifts*, runs of slices that read one segment,
// and keeps that segment of the vector in shared memory. Each warp takes slices of the shift, each
// lane reduces one subrow, and each subrow ends in one atomic.

typedef struct ALIGNED(16) {
  int first;
  int end;
  int segment;
  int base;  // where its block starts in a batch of streamed ones
} Shift;

// The sparse slices of one table.
typedef struct ALIGNED(16) {
  int first;
  int end;
  int base;
  int unused;
} SparseRun;

LONG_FUNCTION void sweep_tight(Slice slice, GLOBAL const char* data,
                               GLOBAL const Value* __restrict__ sent, LOCAL const Value* cached,
                               GLOBAL Value* combined) {
  const int lane = lane_number();
  GLOBAL const u16* rows = (GLOBAL const u16*)(data + slice.address);
  GLOBAL const u8* steps = (GLOBAL const u8*)(rows + 2 * LANES);
  GLOBAL const scalar* weights = (GLOBAL const scalar*)(steps + LANES * MAX_SUBROW);
  const u16 row = __ldcs(rows + lane);
  u32 column = __ldcs(rows + LANES + lane);

  Value total = identity();
#pragma unroll 2
  for (int place = 16 * lane; place < LANES * MAX_SUBROW; place += 16 * LANES) {
    STREAMED(u8, 16, step, steps + place, true);
    STREAMED(scalar, 16, weight, weights + place, WEIGHTED);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      column += step.at[i];
      const bool near = CACHED >= SEGMENT || column < CACHED;
      const Value value = either(near, cached + column, sent + column);
      total = merge(total, combine2(WEIGHTED ? weight.at[i] : (scalar)1, value));
    }
  }
  merge_atomically(combined + slice.first_row + row, total);
}

// A warp for each sparse slice. It uses no shared memory, which leaves the L1 cache to the gathers.
// Thread blocks start in order, so all that are running read the same band of the vector.
// Each run gets `run_blocks` of them, which is enough for the longest.
KERNEL __launch_bounds__(SPARSE_THREADS)
    sweep_sparse(GLOBAL const Slice* __restrict__ slices, GLOBAL const SparseRun* __restrict__ runs,
                 u32 run_blocks, GLOBAL const char* data, GLOBAL const Value* __restrict__ sent,
                 GLOBAL Value* combined) {
  const SparseRun run = runs[(u32)blockIdx.x / run_blocks];
  const int before = (u32)blockIdx.x % run_blocks * (SPARSE_THREADS / LANES);
  const int index = run.first + before + threadIdx.x / LANES;
  if (index >= run.end) return;
  const Slice slice = slices[index];
  sweep_sparse_slice(slice, data + run.base, sent, 0, combined);
}

// Slices' addresses count from `data`, which is null for resident blocks.
// `ticket` is zero at the launch, and the last thread block to finish makes it zero again.
KERNEL __launch_bounds__(SWEEP_THREADS, 1)
    sweep(GLOBAL const Slice* __restrict__ slices, GLOBAL const Shift* __restrict__ shifts,
          int shift_count, GLOBAL u32* ticket, GLOBAL const char* data,
          GLOBAL const Value* __restrict__ sent, int columns, GLOBAL Value* combined) {
  DYNAMIC_SHARED(Value, cached, CACHED);
  __shared__ int taken;
  const int WARPS = SWEEP_THREADS / LANES;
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
        sweep_tight(slice, data + shift.base, sent + skipped, cached, combined);
      } else {
        sweep_dense_slice(slice, data + shift.base, sent + skipped, cached, combined);
      }
    }
    __syncthreads();
  }
}
