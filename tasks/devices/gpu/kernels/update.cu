// The per-vertex half of an iteration, compiled after a program's own functions.

enum Step { ASSIGN, INITIAL, KEEP };  // as in protocol.py

// Vertices that a thread loads before it stores any, so that the loads are in flight together.
enum { BATCH = WIDTH == 1 ? 4 : 1 };

// Threads stride over the vertices in [start, stop). Only the first `connected` have elements in
// `sent` and `combined`. The sums are reduced by warp, then by thread block, then into `totals`.
//
// In a batch of iterations, `previous` has the last one's sums, which the host has not yet seen. If
// sum number `gate` of those is under `floor`, the host may want to stop there, and nothing is done.
KERNEL update(GLOBAL Value* __restrict__ values, GLOBAL Value* __restrict__ sent,
              GLOBAL Value* __restrict__ combined, i64 start, i64 stop, i64 connected,
              const Arrays arrays, Scalars scalars, int step, GLOBAL const double* previous,
              int gate, double floor, GLOBAL double* totals) {
  if (previous) {
    if (gate >= 0 && !(previous[gate] >= floor)) return;
#pragma unroll
    for (int i = 0; i < SUMS; ++i) {
      scalars.at[sizeof(Scalars) / sizeof(double) - SUMS + i] = previous[i];
    }
  }
  __shared__ double block_sums[SUMS];
  for (int i = threadIdx.x; i < SUMS; i += blockDim.x) block_sums[i] = 0;
  __syncthreads();

  Sums sums = {{0}};
  const i64 stride = (i64)gridDim.x * blockDim.x;
  for (i64 first = start + thread_number(); first < stop; first += BATCH * stride) {
    Value fresh[BATCH], outgoing[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 v = min(first + k * stride, stop - 1);
      const bool swept = v < connected && step == ASSIGN;
      const Value total = swept ? combined[v] : identity(), last = swept ? sent[v] : identity();
      const Value old = step == INITIAL ? initial(v, arrays, scalars) : values[v];
      const Value next = step == ASSIGN ? assign(old, total, v, arrays, scalars) : old;
      fresh[k] = swept ? next_value(old, next, last, v, arrays, scalars) : next;
      outgoing[k] = swept ? next_sent(old, next, last, v, arrays, scalars)
                          : send(next, v, arrays, scalars);
      const Sums own = swept ? next_terms(old, next, last, v, arrays, scalars)
                             : terms(old, next, v, arrays, scalars);
#pragma unroll
      for (int i = 0; i < SUMS; ++i) sums.at[i] += first + k * stride < stop ? own.at[i] : 0.0;
    }
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 v = first + k * stride;
      if (v < stop) values[v] = fresh[k];
      if (v < stop && v < connected) {
        sent[v] = outgoing[k];
        combined[v] = identity();
      }
    }
  }

#pragma unroll
  for (int i = 0; i < SUMS; ++i) {
    double sum = sums.at[i];
    for (int gap = LANES / 2; gap > 0; gap /= 2) sum += from_above(sum, gap);
    if (threadIdx.x % LANES == 0) atomicAdd(&block_sums[i], sum);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < SUMS; i += blockDim.x) atomicAdd(&totals[i], block_sums[i]);
}

// A thread for each row folds another worker's partial result into this one's.
KERNEL merge_partial(GLOBAL Value* combined, GLOBAL const Value* partial, i64 count) {
  const i64 row = thread_number();
  if (row < count) combined[row] = merge(combined[row], partial[row]);
}
