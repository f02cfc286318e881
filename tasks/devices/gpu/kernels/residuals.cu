// The two steps of push PageRank. traversal/mining_kernels.py describes the arrays.

// A thread for each vertex, so a warp has one word of each bitmap. `totals` receives a `Mass`.
extern "C" __global__ void take_residuals(u64* arrived, u64* waiting, double* scores, double* shares,
                                          const double* out_weights, const u32* degrees,
                                          u32* touched, u32* pending, u32* frontier, i64 words,
                                          double alpha, double least, u64* totals) {
  u64 total = 0, taken = 0, load = 0;
  for (i64 v = thread_number(); v < 32 * words; v += (i64)gridDim.x * blockDim.x) {
    const u32 word = touched[v / 32] | pending[v / 32];
    bool active = false;
    if (word >> lane_number() & 1) {
      const u64 mass = waiting[v] + arrived[v], cost = degrees[v] + 1ull;
      active = (double)mass >= least * cost;
      total += mass;
      load += cost;
      arrived[v] = 0;
      waiting[v] = active ? 0 : mass;
      if (active) {
        shares[v] = out_weights[v] ? alpha * mass / out_weights[v] : 0;
        scores[v] += mass;
        taken += mass;
      }
    }
    const u32 chosen = __ballot_sync(WHOLE_WARP, active);
    if (lane_number() == 0) {
      touched[v / 32] = 0;
      pending[v / 32] = word ^ chosen;
      frontier[v / 32] = chosen;
    }
  }
  total = warp_sum(total);
  taken = warp_sum(taken);
  load = warp_sum(load);
  if (lane_number() == 0 && load) {
    atomicAdd(&totals[0], total);
    atomicAdd(&totals[1], taken);
    atomicAdd(&totals[2], load);
  }
}

struct Send {
  i64 weighted, kind;
  u64* arrived;
  const double* shares;
  u32* touched;

  __device__ void operator()(const Rows& rows, u32 vertex, i64 arc) const {
    const double weight = !weighted                 ? 1.0
                          : kind == INT64_WEIGHTS   ? (double)((i64*)rows.weights)[arc]
                          : kind == FLOAT32_WEIGHTS ? (double)((float*)rows.weights)[arc]
                                                    : ((double*)rows.weights)[arc];
    const u32 other = rows.columns[arc];
    atomicAdd(&arrived[other], (u64)(shares[vertex] * weight + 0.5));
    claim(touched, other);
  }
};

EXPANSIONS(send, Send)
