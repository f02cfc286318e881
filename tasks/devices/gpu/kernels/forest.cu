// Lock-free union-find with a thread for each vertex. A root is always joined under a smaller one.
// `offsets` has an entry for each of `count` rows from `first` on, and `columns` starts at arc
// number `offsets[0]`.

// Halves the path on the way. Any ancestor is a valid parent, so the writes may race, and a stale
// read from the L1 cache only makes `join` go round again with the value that its atomic returned.
__device__ __forceinline__ u32 root(u32* parents, u32 vertex) {
  u32 parent = parents[vertex], above;
  while ((above = parents[parent]) != parent) {
    parents[vertex] = above;
    vertex = above;
    parent = parents[above];
  }
  return parent;
}

__device__ __forceinline__ void join(u32* parents, u32 u, u32 v) {
  u = root(parents, u);
  v = root(parents, v);
  while (u != v) {
    const u32 high = max(u, v), low = min(u, v);
    const u32 found = atomicCAS(&parents[high], high, low);
    if (found == high) return;
    u = root(parents, found);
    v = low;
  }
}

extern "C" __global__ void reset(u32* parents, i64 count) {
  if (thread_number() < count) parents[thread_number()] = thread_number();
}

extern "C" __global__ void hook(u32* parents, const i64* offsets, const u32* columns, u32 first,
                                i64 count) {
  const i64 row = thread_number();
  if (row >= count || offsets[row] == offsets[row + 1]) return;
  parents[first + row] = min(parents[first + row], columns[offsets[row] - offsets[0]]);
}

// A lane links its own row if that is short. The whole warp then shares each long one.
extern "C" __global__ void link_rows(u32* parents, const i64* offsets, const u32* columns,
                                     u32 first, i64 count, u32 most, u32 skipped) {
  const i64 row = thread_number();
  const u32 vertex = first + row;
  const int lane = threadIdx.x % LANES;
  i64 start = 0, stop = 0;
  if (row < count && parents[vertex] != skipped) {
    start = offsets[row] - offsets[0];
    stop = min(offsets[row + 1] - offsets[0], start + most);
  }
  const bool is_long = stop - start > LANES;
  for (i64 arc = start; arc < stop && !is_long; ++arc) join(parents, vertex, columns[arc]);

  for (u32 waiting = __ballot_sync(WHOLE_WARP, is_long); waiting; waiting &= waiting - 1) {
    const int leader = __ffs(waiting) - 1;
    const i64 end = __shfl_sync(WHOLE_WARP, stop, leader);
    for (i64 arc = __shfl_sync(WHOLE_WARP, start, leader) + lane; arc < end; arc += LANES) {
      join(parents, vertex - lane + leader, columns[arc]);
    }
  }
}

extern "C" __global__ void merge_forest(u32* parents, const u32* others, i64 count) {
  const i64 v = thread_number();
  if (v < count && others[v] != parents[v]) join(parents, v, others[v]);
}

// Each step is published and read past the L1 cache, so that the vertices of a long path jump over
// each other's progress. Roots do not change here, so the test for one may use the cache.
extern "C" __global__ void flatten(u32* parents, i64 count) {
  const i64 v = thread_number();
  if (v >= count) return;
  for (u32 parent = parents[v]; parents[parent] != parent;) {
    parent = __ldcg(&parents[parent]);
    __stcg(&parents[v], parent);
  }
}

// `labels` starts as a copy of `rank`. A warp that lies in one tree makes one atomic, not 32.
extern "C" __global__ void lower_roots(const u32* parents, const u32* rank, i64 count,
                                       u32* labels) {
  const i64 v = min(thread_number(), count - 1);
  const u32 tree = parents[v];
  u32 least = rank[v];
  if (__all_sync(WHOLE_WARP, tree == __shfl_sync(WHOLE_WARP, tree, 0))) {
    for (int gap = LANES / 2; gap > 0; gap /= 2) {
      least = min(least, __shfl_down_sync(WHOLE_WARP, least, gap));
    }
    if (threadIdx.x % LANES != 0) return;
  }
  if (least < labels[tree]) atomicMin(&labels[tree], least);
}

extern "C" __global__ void copy_roots(const u32* parents, i64 count, u32* labels) {
  const i64 v = thread_number();
  if (v < count && parents[v] != v) labels[v] = labels[parents[v]];
}
