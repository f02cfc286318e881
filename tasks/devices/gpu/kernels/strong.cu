// Strong components: a thread for each vertex. One whose label is NO_VERTEX is still active.

extern "C" __global__ void settle(u32* labels, i64 count, const u32* first, const u32* second,
                                  i64 label) {
  const i64 v = thread_number();
  if (v < count && has(first, v) && has(second, v) && labels[v] == NO_VERTEX) labels[v] = label;
}

// `how` is a `Sweep` of traversal/kernels.py. A thread writes only its own vertex, and may see the
// others' changes or not.
extern "C" __global__ void sweep_active(Rows rows, i64 how, u32* labels, u32* colours,
                                        u32* changed) {
  u32 vertex = rows.vertex(thread_number());
  if (vertex != NO_VERTEX && labels[vertex] != NO_VERTEX) vertex = NO_VERTEX;
  const u32 colour = vertex == NO_VERTEX || how == TRIM ? NO_VERTEX : colours[vertex];
  const bool is_root = how == CLAIM && colour == vertex;
  const Row row = rows.row(thread_number(), is_root ? NO_VERTEX : vertex);
  const u32 found = least_offer(rows, row, colour, how != SPREAD, [&](u32 sought, u32 v, u32 other) {
    if (how == SPREAD) return labels[other] == NO_VERTEX ? colours[other] : NO_VERTEX;
    return other != v && labels[other] == sought ? other : NO_VERTEX;
  });
  if (vertex == NO_VERTEX) return;
  if (how == SPREAD && found < colour) {
    colours[vertex] = found;
  } else if (how == TRIM && found == NO_VERTEX) {
    labels[vertex] = vertex;
  } else if (how == CLAIM && (is_root || found != NO_VERTEX)) {
    labels[vertex] = colour;
  } else {
    return;
  }
  claim(changed, vertex);
}
