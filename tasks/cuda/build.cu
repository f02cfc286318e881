// Turns edges into CSR rows, around a sort of the keys `row << 32 | column`. Each kernel has a
// thread for each edge or key. Compiled once for each type of weight, named `weight_type`.

enum Duplicates { LEAST, GREATEST, TOTAL };  // "min", "max", "sum"

extern "C" __global__ void count_ends(const u32* src, const u32* dst, i64 count, u64* leaving,
                                      u64* entering) {
  const i64 edge = thread_number();
  if (edge >= count || src[edge] == NO_VERTEX) return;
  atomicAdd(&leaving[src[edge]], 1ull);
  atomicAdd(&entering[dst[edge]], 1ull);
}

// Appends the arcs whose row is in [first_row, end_row), in any order. `weights` may be null.
extern "C" __global__ void select_arcs(const u32* src, const u32* dst, const weight_type* weights,
                                       i64 count, const u32* position, u32 first_row, u32 end_row,
                                       int incoming, int outgoing, u64* selected, u64* keys,
                                       weight_type* key_weights) {
  const i64 edge = thread_number();
  const bool real = edge < count && src[edge] != NO_VERTEX;
  const u64 u = real ? position[src[edge]] : 0, v = real ? position[dst[edge]] : 0;
  const int lane = threadIdx.x % LANES;

  auto append = [&](bool wanted, u64 row, u64 column) {
    wanted = wanted && real && first_row <= row && row < end_row;
    const u32 appending = __ballot_sync(WHOLE_WARP, wanted);
    u64 slot = lane == 0 && appending ? atomicAdd(selected, (u64)__popc(appending)) : 0;
    slot = __shfl_sync(WHOLE_WARP, slot, 0) + __popc(appending & ((1u << lane) - 1));
    if (!wanted) return;
    keys[slot] = row << 32 | column;
    if (weights) key_weights[slot] = weights[edge];
  };
  append(incoming, v, u);
  append(outgoing && (u != v || !incoming), u, v);
}

extern "C" __global__ void mark_firsts(const u64* keys, i64 count, i64* firsts) {
  const i64 arc = thread_number();
  if (arc < count) firsts[arc] = arc == 0 || keys[arc] != keys[arc - 1];
}

// The first of each group of equal keys writes the group's one arc, and the last of each row writes
// the row's end. `kept` is the running total of `firsts`. `facts` receives the number of loops and
// whether the weights in any group differed.
extern "C" __global__ void collapse(const u64* keys, const weight_type* weights, const i64* kept,
                                    i64 count, u32 first_row, int duplicates, i64* ends,
                                    u32* columns, weight_type* merged, u64* facts) {
  const i64 arc = thread_number();
  if (arc >= count) return;
  const u64 key = keys[arc];
  const u32 row = key >> 32;
  if (arc + 1 == count || keys[arc + 1] >> 32 != row) ends[row - first_row] = kept[arc];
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
