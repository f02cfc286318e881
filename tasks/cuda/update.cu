// The per-vertex half of an iteration, compiled after a program's own functions.

enum Step { ASSIGN, INITIAL, KEEP };  // as in device.py

// Threads stride over the vertices in [start, stop). Only the first `connected` have elements in
// `sent` and `combined`. The sums are reduced by warp, then by thread block, then into `totals`.
extern "C" __global__ void update(Value* __restrict__ values, Value* __restrict__ sent,
                                  Value* __restrict__ combined, i64 start, i64 stop, i64 connected,
                                  const Arrays arrays, const Scalars scalars, int step,
                                  double* totals) {
  __shared__ double block_sums[SUMS];
  for (int i = threadIdx.x; i < SUMS; i += blockDim.x) block_sums[i] = 0;
  __syncthreads();

  Sums sums = {};
  for (i64 v = start + thread_number(); v < stop; v += (i64)gridDim.x * blockDim.x) {
    const Value total = v < connected && step == ASSIGN ? combined[v] : identity();
    const Value old = step == INITIAL ? initial(v, arrays, scalars) : values[v];
    const Value fresh = step == ASSIGN ? assign(old, total, v, arrays, scalars) : old;
    const Value outgoing = send(fresh, v, arrays, scalars);
    const Sums own = terms(old, fresh, v, arrays, scalars);
    values[v] = fresh;
    if (v < connected) {
      sent[v] = outgoing;
      combined[v] = identity();
    }
#pragma unroll
    for (int i = 0; i < SUMS; ++i) sums.at[i] += own.at[i];
  }

#pragma unroll
  for (int i = 0; i < SUMS; ++i) {
    double sum = sums.at[i];
    for (int gap = LANES / 2; gap > 0; gap /= 2) sum += __shfl_down_sync(WHOLE_WARP, sum, gap);
    if (threadIdx.x % LANES == 0) atomicAdd(&block_sums[i], sum);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < SUMS; i += blockDim.x) atomicAdd(&totals[i], block_sums[i]);
}

// A thread for each row folds another worker's partial result into this one's.
extern "C" __global__ void merge_partial(Value* combined, const Value* partial, i64 count) {
  const i64 row = thread_number();
  if (row < count) combined[row] = merge(combined[row], partial[row]);
}
