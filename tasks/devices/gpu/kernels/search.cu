// What a breadth-first search needs beside advance and find. An entry of `tree`, which may be null,
// is `depth << 32 | parent`.

// Without `entries`, the vertices are roots.
KERNEL visit_listed(GLOBAL const u32* vertices, GLOBAL const u64* entries, i64 count,
                    GLOBAL u32* visited, GLOBAL u64* tree) {
  const i64 item = thread_number();
  if (item >= count) return;
  claim(visited, vertices[item]);
  if (tree) tree[vertices[item]] = entries ? entries[item] : NO_VERTEX;
}

// The legacy method: a thread for each vertex, and a byte for each in three masks.
KERNEL legacy_expand(Rows rows, GLOBAL const u8* frontier, GLOBAL u8* updating,
                     GLOBAL const u8* visited, GLOBAL u64* tree, u64 depth) {
  const u32 vertex = vertex_of(rows, thread_number());
  if (vertex == NO_VERTEX || !frontier[vertex]) return;
  const Row row = row_of(rows, thread_number(), vertex);
  for (i64 arc = row.start; arc < row.start + row.degree; ++arc) {
    const u32 other = rows.columns[arc];
    if (!visited[other]) {
      tree[other] = depth << 32 | vertex;
      updating[other] = true;
    }
  }
}

KERNEL legacy_update(GLOBAL u8* frontier, GLOBAL u8* updating, GLOBAL u8* visited, GLOBAL u8* more,
                     i64 count) {
  const i64 v = thread_number();
  if (v >= count) return;
  if (frontier[v]) frontier[v] = false;
  if (updating[v]) {
    frontier[v] = visited[v] = *more = true;
    updating[v] = false;
  }
}
