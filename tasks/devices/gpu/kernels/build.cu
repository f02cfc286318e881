// Turns edges into CSR rows, around a sort of the keys `row << 32 | column`. Each kernel has a
// thread for each edge or key. Compiled once for each type of weight, named `weight_type`.

enum Duplicates { LEAST, GREATEST, TOTAL };  // "min", "max", "sum"

// The counts are u64 if `wide`, else u32.
KERNEL count_ends(GLOBAL const u32* src, GLOBAL const u32* dst, i64 count, i64 wide,
                  GLOBAL void* leaving, GLOBAL void* entering) {
  const i64 edge = thread_number();
  if (edge >= count || src[edge] == NO_VERTEX) return;
  if (wide) {
    atomicAdd((GLOBAL u64*)leaving + src[edge], (u64)1);
    atomicAdd((GLOBAL u64*)entering + dst[edge], (u64)1);
  } else {
    atomicAdd((GLOBAL u32*)leaving + src[edge], 1u);
    atomicAdd((GLOBAL u32*)entering + dst[edge], 1u);
  }
}

// Appends the arcs whose row is in [first_row, end_row), in any order. `weights` may be null.
KERNEL select_arcs(GLOBAL const u32* src, GLOBAL const u32* dst, GLOBAL const weight_type* weights,
                   i64 count, GLOBAL const u32* position, u32 first_row, u32 end_row, int incoming,
                   int outgoing, GLOBAL u64* selected, GLOBAL u64* keys,
                   GLOBAL weight_type* key_weights) {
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
  const u32 vs = ballot(into_v), us = ballot(into_u);
  const int lane = lane_number();
  u32 place = lane == 0 ? atomicAdd(&found, __popc(vs) + __popc(us)) : 0;
  place = from_lane(place, 0);
  __syncthreads();
  if (threadIdx.x == 0) first = atomicAdd(selected, (u64)found);
  __syncthreads();

  const u32 before = (1u << lane) - 1;
  if (into_v) {
    const u64 slot = first + place + __popc(vs & before);
    keys[slot] = v << 32 | u;
    if (weights) key_weights[slot] = weights[edge];
  }
  if (into_u) {
    const u64 slot = first + place + __popc(vs) + __popc(us & before);
    keys[slot] = u << 32 | v;
    if (weights) key_weights[slot] = weights[edge];
  }
}

// The place of the first of some sorted keys whose row is `row` or later.
FUNCTION i64 first_of_row(GLOBAL const u64* keys, i64 count, u64 row) {
  i64 low = 0, high = count;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (keys[middle] >> 32 < row) low = middle + 1; else high = middle;
  }
  return low;
}

// A thread for each of `rows`.
KERNEL find_rows(GLOBAL const u64* keys, i64 count, GLOBAL const i64* rows, i64 row_count,
                 GLOBAL i64* places) {
  const i64 index = thread_number();
  if (index < row_count) places[index] = first_of_row(keys, count, rows[index]);
}

// Keys wait on the host in 6 bytes. A bucket's rows differ only in their low 16 bits.
KERNEL split_keys(GLOBAL const u64* keys, i64 count, GLOBAL u16* rows, GLOBAL u32* columns) {
  const i64 arc = thread_number();
  if (arc >= count) return;
  rows[arc] = (u16)(keys[arc] >> 32);
  columns[arc] = (u32)keys[arc];
}

KERNEL join_keys(GLOBAL const u16* rows, GLOBAL const u32* columns, i64 count, i64 first_row,
                 GLOBAL u64* keys) {
  const i64 arc = thread_number();
  if (arc < count) keys[arc] = (u64)(first_row & ~(i64)0xFFFF | rows[arc]) << 32 | columns[arc];
}

KERNEL mark_firsts(GLOBAL const u64* keys, i64 count, GLOBAL int* firsts) {
  const i64 arc = thread_number();
  if (arc < count) firsts[arc] = arc == 0 || keys[arc] != keys[arc - 1];
}

// A thread for each row finds where it ends. `kept` is the running total of `firsts`.
KERNEL end_rows(GLOBAL const u64* keys, GLOBAL const int* kept, i64 count, i64 first_row, i64 rows,
                GLOBAL i64* ends) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const i64 end = first_of_row(keys, count, first_row + row + 1);
  ends[row] = end ? kept[end - 1] : 0;
}

// The first of each group of equal keys writes the group's one arc. `facts` receives the number of
// loops and whether the weights in any group differed.
KERNEL collapse(GLOBAL const u64* keys, GLOBAL const weight_type* weights, GLOBAL const int* kept,
                i64 count, int duplicates, GLOBAL u32* columns, GLOBAL weight_type* merged,
                GLOBAL u64* facts) {
  const i64 arc = thread_number();
  if (arc >= count) return;
  const u64 key = keys[arc];
  const u32 row = key >> 32;
  if (arc > 0 && keys[arc - 1] == key) return;

  columns[kept[arc] - 1] = (u32)key;
  if ((u32)key == row) atomicAdd(&facts[0], (u64)1);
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
KERNEL total_rows(GLOBAL const i64* offsets, GLOBAL const weight_type* weights, i64 rows,
                  GLOBAL double* totals) {
  const i64 row = thread_number() / LANES;
  if (row >= rows) return;
  double total = 0;
  for (i64 arc = offsets[row] + lane_number(); arc < offsets[row + 1]; arc += LANES) {
    total += weights[arc];
  }
  for (int gap = LANES / 2; gap > 0; gap /= 2) total += from_above(total, gap);
  if (threadIdx.x % LANES == 0) totals[row] = total;
}
