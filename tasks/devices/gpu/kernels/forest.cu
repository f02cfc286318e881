// Lock-free union-find with a thread for each vertex. A root is always joined under a smaller one.
// `offsets` has an entry for each of `count` rows, which are those of `vertices` or else those from
// `first` on. `columns` starts at arc number `offsets[0]`.

// Halves the path on the way. Any ancestor is a valid parent, so the writes may race, and a stale
// read from the L1 cache only makes `join` go round again with the value that its atomic returned.
FUNCTION u32 root(GLOBAL u32* parents, u32 vertex) {
  u32 parent = parents[vertex], above;
  while ((above = parents[parent]) != parent) {
    parents[vertex] = above;
    vertex = above;
    parent = parents[above];
  }
  return parent;
}

FUNCTION void join(GLOBAL u32* parents, u32 u, u32 v) {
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

KERNEL reset(GLOBAL u32* parents, i64 count) {
  if (thread_number() < count) parents[thread_number()] = thread_number();
}

KERNEL hook(GLOBAL u32* parents, GLOBAL const i64* offsets, GLOBAL const u32* columns, u32 first,
            i64 count) {
  const i64 row = thread_number();
  if (row >= count || offsets[row] == offsets[row + 1]) return;
  parents[first + row] = min(parents[first + row], columns[offsets[row] - offsets[0]]);
}

// A lane links its own row if that is short. The whole warp then shares each long one.
KERNEL link_rows(GLOBAL u32* parents, GLOBAL const i64* offsets, GLOBAL const u32* columns,
                 u32 first, i64 count, GLOBAL const u32* vertices, u32 most, u32 skipped) {
  const i64 row = thread_number();
  const u32 vertex = vertices && row < count ? vertices[row] : first + row;
  const int lane = lane_number();
  i64 start = 0, stop = 0;
  if (row < count && parents[vertex] != skipped) {
    start = offsets[row] - offsets[0];
    stop = min(offsets[row + 1] - offsets[0], start + most);
  }
  const bool is_long = stop - start > LANES;
  for (i64 arc = start; arc < stop && !is_long; ++arc) join(parents, vertex, columns[arc]);

  for (u32 waiting = ballot(is_long); waiting; waiting &= waiting - 1) {
    const int leader = __ffs(waiting) - 1;
    const i64 end = from_lane(stop, leader);
    const u32 owner = from_lane(vertex, leader);
    for (i64 arc = from_lane(start, leader) + lane; arc < end; arc += LANES) {
      join(parents, owner, columns[arc]);
    }
  }
}

KERNEL hook_heads(GLOBAL u32* parents, Heads heads) {
  const u32 vertex = head_vertex(heads);
  if (vertex != NO_VERTEX) parents[vertex] = min(parents[vertex], neighbour_at(heads, vertex, 0));
}

KERNEL link_heads(GLOBAL u32* parents, Heads heads, i64 most, u32 skipped) {
  const u32 vertex = head_vertex(heads);
  if (vertex == NO_VERTEX || parents[vertex] == skipped) return;
  for (i64 place = 0; place < most; ++place) {
    const u32 other = neighbour_at(heads, vertex, place);
    if (other == NO_VERTEX) return;
    join(parents, vertex, other);
  }
}

KERNEL leave_outside(GLOBAL u32* parents, Heads heads, u32 skipped) {
  const u32 vertex = head_vertex(heads);
  const bool is_inside =
      vertex != NO_VERTEX && skipped != NO_VERTEX && root(parents, vertex) == root(parents, skipped);
  leave(warp, heads, is_inside ? NO_VERTEX : vertex);
}

KERNEL merge_forest(GLOBAL u32* parents, GLOBAL const u32* others, i64 count) {
  const i64 v = thread_number();
  if (v < count && others[v] != parents[v]) join(parents, v, others[v]);
}

// Each step is published and read past the L1 cache, so that the vertices of a long path jump over
// each other's progress. Roots do not change here, so the test for one may use the cache.
KERNEL flatten(GLOBAL u32* parents, i64 count) {
  const i64 v = thread_number();
  if (v >= count) return;
  for (u32 parent = parents[v]; parents[parent] != parent;) {
    parent = __ldcg(&parents[parent]);
    __stcg(&parents[v], parent);
  }
}

// `labels` starts as a copy of `rank`. A warp that lies in one tree makes one atomic, not 32.
KERNEL lower_roots(GLOBAL const u32* parents, GLOBAL const u32* rank, i64 count,
                   GLOBAL u32* labels) {
  const i64 v = min(thread_number(), count - 1);
  const u32 tree = parents[v];
  u32 least = rank[v];
  if (all_lanes(tree == from_lane(tree, 0))) {
    for (int gap = LANES / 2; gap > 0; gap /= 2) {
      const u32 other = from_above(least, gap);
      least = min(least, other);
    }
    if (threadIdx.x % LANES != 0) return;
  }
  if (least < labels[tree]) atomicMin(&labels[tree], least);
}

KERNEL copy_roots(GLOBAL const u32* parents, i64 count, GLOBAL u32* labels) {
  const i64 v = thread_number();
  if (v < count && parents[v] != v) labels[v] = labels[parents[v]];
}
