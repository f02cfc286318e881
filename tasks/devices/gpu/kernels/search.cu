// The levels of a breadth-first search. An entry of `tree`, which may be null, is
// `depth << 32 | parent`.

struct Push {
  u32* visited;
  u64* tree;
  u64 depth;

  __device__ void operator()(const Rows& rows, u32 vertex, i64 arc) const {
    const u32 other = rows.columns[arc];
    if (claim(visited, other) && tree) tree[other] = depth << 32 | vertex;
  }
};

EXPANSIONS(push, Push)

// Without `entries`, the vertices are roots.
extern "C" __global__ void visit_listed(const u32* vertices, const u64* entries, i64 count,
                                        u32* visited, u64* tree) {
  const i64 item = thread_number();
  if (item >= count) return;
  claim(visited, vertices[item]);
  if (tree) tree[vertices[item]] = entries ? entries[item] : NO_VERTEX;
}

// A thread for each row. Without a list, a warp's rows are one word of `visited`.
extern "C" __global__ void pull(Rows rows, u32* visited, const u32* __restrict__ frontier,
                                const u32* firsts, u64* tree, u64 depth) {
  u32 vertex = rows.vertex(thread_number());
  if (vertex != NO_VERTEX && has(visited, vertex)) vertex = NO_VERTEX;
  if (__all_sync(WHOLE_WARP, vertex == NO_VERTEX)) return;
  auto offer = [&](u32, u32, u32 other) { return has(frontier, other) ? other : NO_VERTEX; };
  u32 parent = vertex == NO_VERTEX ? NO_VERTEX : offer(0, vertex, firsts[vertex]);
  const Row row = rows.row(thread_number(), parent == NO_VERTEX ? vertex : NO_VERTEX);
  parent = min(parent, least_offer(rows, row, 0, true, offer));
  const u32 found = __ballot_sync(WHOLE_WARP, parent != NO_VERTEX);
  if (parent == NO_VERTEX) return;
  if (tree) tree[vertex] = depth << 32 | parent;
  if (rows.vertices) {
    claim(visited, vertex);
  } else if (lane_number() == __ffs(found) - 1) {
    visited[vertex / 32] |= found;
  }
}

// Each thread takes vertices a grid's width apart, so that few have a total to add.
extern "C" __global__ void finish(u64* tree, i64 count, const u32* rank, const u32* degrees,
                                  i64 limit, u64* total) {
  u64 arcs = 0;
  for (i64 v = thread_number(); v < count; v += (i64)gridDim.x * blockDim.x) {
    const u64 depth = tree[v] >> 32;
    const u32 parent = tree[v];
    if (parent != NO_VERTEX) tree[v] = depth << 32 | rank[parent];
    if (depth < limit) arcs += degrees[v];
  }
  arcs = warp_sum(arcs);
  if (lane_number() == 0 && arcs) atomicAdd(total, arcs);
}

// The legacy method: a thread for each vertex, and a byte for each in three masks.
extern "C" __global__ void legacy_expand(Rows rows, const bool* frontier, bool* updating,
                                         const bool* visited, u64* tree, u64 depth) {
  const u32 vertex = rows.vertex(thread_number());
  if (vertex == NO_VERTEX || !frontier[vertex]) return;
  const Row row = rows.row(thread_number(), vertex);
  for (i64 arc = row.start; arc < row.start + row.degree; ++arc) {
    const u32 other = rows.columns[arc];
    if (!visited[other]) {
      tree[other] = depth << 32 | vertex;
      updating[other] = true;
    }
  }
}

extern "C" __global__ void legacy_update(bool* frontier, bool* updating, bool* visited, bool* more,
                                         i64 count) {
  const i64 v = thread_number();
  if (v >= count) return;
  if (frontier[v]) frontier[v] = false;
  if (updating[v]) {
    frontier[v] = visited[v] = *more = true;
    updating[v] = false;
  }
}
