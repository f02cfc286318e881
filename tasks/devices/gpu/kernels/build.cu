// Turns edges into CSR rows, around a sort of the keys `row << 32 | column`. Each kernel has a
// thread for each edge or key. Compiled once for each type of weight, named `weight_type`.

enum Duplicates { LEAST, GREATEST, TOTAL };  // "min", "max", "sum"

// The counts are u64 if `wide`, else u32.
extern "C" __global__ void count_ends(const u32* src, const u32* dst, i64 count, i64 wide,
                                      void* leaving, void* entering) {
  const i64 edge = thread_number();
  if (edge >= count || src[edge] == NO_VERTEX) return;
  if (wide) {
    atomicAdd((u64*)leaving + src[edge], 1ull);
    atomicAdd((u64*)entering + dst[edge], 1ull);
  } else {
    atomicAdd((u32*)leaving + src[edge], 1u);
    atomicAdd((u32*)entering + dst[edge], 1u);
  }
}

// Appends the arcs whose row is in [first_row, end_row), in any order. `weights` may be null.
extern "C" __global__ void select_arcs(const u32* src, const u32* dst, const weight_type* weights,
                                       i64 count, const u32* position, u32 first_row, u32 end_row,
                                       int incoming, int outgoing, u64* selected, u64* keys,
                                       weight_type* key_weights) {
  const i64 edge = thread_number();
  const bool real = edge < count && src[edge] != NO_VERTEX;
  const u64 u = real ? position[src[edge]] : 0, v = real ? position[dst[edge]] : 0;
  const bool into_v = real && incoming && first_row <= v && v < end_row;
  const bool into_u = real && outgoing && (u != v || !incoming) && first_row <= u && u < end_row;

  // One atomic in device memory for each thread block: they all hit the same word.
  __shared__ u32 found;
  __shared__ u64 first;
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  const u32 vs = __ballot_sync(WHOLE_WARP, into_v), us = __ballot_sync(WHOLE_WARP, into_u);
  const int lane = threadIdx.x % LANES;
  u32 place = lane == 0 ? atomicAdd(&found, __popc(vs) + __popc(us)) : 0;
  place = __shfl_sync(WHOLE_WARP, place, 0);
  __syncthreads();
  if (threadIdx.x == 0) first = atomicAdd(selected, (u64)found);
  __syncthreads();

  auto put = [&](u64 slot, u64 row, u64 column) {
    keys[slot] = row << 32 | column;
    if (weights) key_weights[slot] = weights[edge];
  };
  const u32 before = (1u << lane) - 1;
  if (into_v) put(first + place + __popc(vs & before), v, u);
  if (into_u) put(first + place + __popc(vs) + __popc(us & before), u, v);
}

// The place of the first of some sorted keys whose row is `row` or later.
__device__ i64 first_of_row(const u64* keys, i64 count, u64 row) {
  i64 low = 0, high = count;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (keys[middle] >> 32 < row) low = middle + 1; else high = middle;
  }
  return low;
}

// A thread for each of `rows`.
extern "C" __global__ void find_rows(const u64* keys, i64 count, const i64* rows, i64 row_count,
                                     i64* places) {
  const i64 index = thread_number();
  if (index < row_count) places[index] = first_of_row(keys, count, rows[index]);
}

// Keys wait on the host in 6 bytes. A bucket's rows differ only in their low 16 bits.
extern "C" __global__ void split_keys(const u64* keys, i64 count, u16* rows, u32* columns) {
  const i64 arc = thread_number();
  if (arc >= count) return;
  rows[arc] = (u16)(keys[arc] >> 32);
  columns[arc] = (u32)keys[arc];
}

extern "C" __global__ void join_keys(const u16* rows, const u32* columns, i64 count, i64 first_row,
                                     u64* keys) {
  const i64 arc = thread_number();
  if (arc < count) keys[arc] = (u64)(first_row & ~0xFFFFll | rows[arc]) << 32 | columns[arc];
}

extern "C" __global__ void mark_firsts(const u64* keys, i64 count, int* firsts) {
  const i64 arc = thread_number();
  if (arc < count) firsts[arc] = arc == 0 || keys[arc] != keys[arc - 1];
}

// A thread for each row finds where it ends. `kept` is the running total of `firsts`.
extern "C" __global__ void end_rows(const u64* keys, const int* kept, i64 count, i64 first_row,
                                    i64 rows, i64* ends) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const i64 end = first_of_row(keys, count, first_row + row + 1);
  ends[row] = end ? kept[end - 1] : 0;
}

// The first of each group of equal keys writes the group's one arc. `facts` receives the number of
// loops and whether the weights in any group differed.
extern "C" __global__ void collapse(const u64* keys, const weight_type* weights, const int* kept,
                                    i64 count, int duplicates, u32* columns, weight_type* merged,
                                    u64* facts) {
  const i64 arc = thread_number();
  if (arc >= count) return;
  const u64 key = keys[arc];
  const u32 row = key >> 32;
  if (arc > 0 && keys[arc - 1] == key) return;

  columns[kept[arc] - 1] = (u32)key;
  if ((u32)key == row) atomicAdd(&facts[0], 1ull);
  if (!weights) return;
  weight_type weight = weights[arc];
  for (i64 copy = arc + 1; copy < count && keys[copy] == key; ++copy) {
    const weight_type other = weights[copy];
    if (other != weights[arc]) facts[1] = 1;
    if (duplicates == TOTAL) {
      weight += other;
    } else if (other != other || (duplicates == LEAST ? other < weight : other > weight)) {
      weight = other;  // a NaN wins, as in NumPy
    }
  }
  merged[kept[arc] - 1] = weight;
}

// A warp for each row adds up its weights.
extern "C" __global__ void total_rows(const i64* offsets, const weight_type* weights, i64 rows,
                                      double* totals) {
  const i64 row = thread_number() / LANES;
  if (row >= rows) return;
  double total = 0;
  for (i64 arc = offsets[row] + threadIdx.x % LANES; arc < offsets[row + 1]; arc += LANES) {
    total += weights[arc];
  }
  for (int gap = LANES / 2; gap > 0; gap /= 2) total += __shfl_down_sync(WHOLE_WARP, total, gap);
  if (threadIdx.x % LANES == 0) totals[row] = total;
}
