// One sweep over CSR rows as the builder left them, compiled after a program's own functions.
//
// Rows and arcs together are cut into stretches of equal length (the merge path of Merrill and
// Garland 2016), so neither a hub nor a run of empty rows can hold a warp up. A warp takes a stretch,
// and gives each row a group of lanes that suits the stretch's mean degree. The first `cached_count`
// columns, which are the hubs, are read from shared memory.

enum WeightType { NONE, INT64, FLOAT32, FLOAT64 };  // as in sweep.py

typedef struct {
  GLOBAL const i64* offsets;  // they count from `first_arc`
  GLOBAL const u32* columns;
  GLOBAL const void* weights;
  i64 weight_type, first_arc, first_row, rows, arcs;
  GLOBAL const u32* starts;  // the row in which each stretch starts, and one more
  i64 stretches, length;
} SweptRows;

enum { IN_FLIGHT = WIDTH <= 4 ? 4 : 1 };  // arcs that a lane loads before it uses any

// A thread for each start.
KERNEL divide_rows(const SweptRows csr, GLOBAL u32* starts) {
  if (thread_number() > csr.stretches) return;
  const i64 place = thread_number() * csr.length;
  i64 low = 0, high = csr.rows;
  while (low < high) {  // the last row whose offset and number add up to at most `place`
    const i64 middle = (low + high + 1) / 2;
    if (csr.offsets[middle] - csr.first_arc + middle <= place) low = middle; else high = middle - 1;
  }
  starts[thread_number()] = low;
}

FUNCTION scalar weight_of(SweptRows csr, i64 arc) {
  if (!WEIGHTED || csr.weight_type == NONE) return (scalar)1;
  if (csr.weight_type == FLOAT32) return (scalar)__ldcs((GLOBAL const float*)csr.weights + arc);
  if (csr.weight_type == INT64) return (scalar)__ldcs((GLOBAL const i64*)csr.weights + arc);
  return (scalar)__ldcs((GLOBAL const double*)csr.weights + arc);
}

KERNEL __launch_bounds__(SWEEP_THREADS, 1)
    sweep_rows(const SweptRows csr, u32 cached_count, GLOBAL const Value* __restrict__ sent,
               GLOBAL Value* combined) {
  DYNAMIC_SHARED(Value, cached, CACHED);
#pragma unroll 8
  for (u32 i = threadIdx.x; i < cached_count; i += SWEEP_THREADS) cached[i] = sent[i];
  __syncthreads();

  const int lane = lane_number();
  const i64 warps = gridDim.x * (SWEEP_THREADS / LANES);
  for (i64 index = threadIdx.x / LANES * gridDim.x + blockIdx.x;
       index < csr.stretches; index += warps) {
    const i64 first = csr.starts[index], last = csr.starts[index + 1];
    const i64 base = index * csr.length - first;
    const int arcs = min((index + 1) * csr.length - last, csr.arcs) - base;
    const int rows = min(last + 1, csr.rows) - first;
    const int shift = min(31 - __clz(max(arcs / (rows * (IN_FLIGHT + 1) / 2), 1)), 5);
    const int group = 1 << shift;
    GLOBAL const u32* columns = csr.columns + base;

    for (int before = 0; before < rows; before += LANES >> shift) {
      const int row = before + (lane >> shift);
      int start = 0, end = 0;
      if (row < rows) {
        start = max(csr.offsets[first + row] - csr.first_arc - base, (i64)0);
        end = min(csr.offsets[first + row + 1] - csr.first_arc - base, (i64)arcs);
      }
      Value total = identity();
      for (int arc = start + (lane & group - 1); arc < end; arc += IN_FLIGHT * group) {
        u32 column[IN_FLIGHT];
        scalar weight[IN_FLIGHT];
        Value value[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
          const int mine = min(arc + k * group, end - 1);
          column[k] = __ldcs(columns + mine);
          weight[k] = weight_of(csr, base + mine);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
          if (arc + k * group >= end) continue;
          if (column[k] < cached_count) value[k] = cached[column[k]];
          else value[k] = sent[column[k]];
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
          if (arc + k * group < end) total = merge(total, combine2(weight[k], value[k]));
        }
      }
      for (int gap = group / 2; gap > 0; gap /= 2) {
        Value other;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) other.at[i] = from_above(total.at[i], gap);
        total = merge(total, other);
      }
      if (start < end && (lane & group - 1) == 0) {
        merge_atomically(combined + csr.first_row + first + row, total);
      }
    }
  }
}
