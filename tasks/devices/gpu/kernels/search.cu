// What a breadth-first search needs beside advance and find. An entry of `tree`, which may be null,
// is `depth << 32 | parent`.

// Without `entries`, the vertices are roots.
extern "C" __global__ void visit_listed(const u32* vertices, const u64* entries, i64 count,
                                        u32* visited, u64* tree) {
  const i64 item = thread_number();
  if (item >= count) return;
  claim(visited, vertices[item]);
  if (tree) tree[vertices[item]] = entries ? entries[item] : NO_VERTEX;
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
