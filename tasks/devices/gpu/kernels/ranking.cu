// Replaces integer ids by their ranks. Each kernel has a thread for each id as it was listed.

enum IdType { INT32, UINT32, INT64 };  // as in edge_store.py

FUNCTION i64 id_at(GLOBAL const void* ids, i64 type, i64 index) {
  if (type == INT64) return ((GLOBAL const i64*)ids)[index];
  return type == INT32 ? (i64)((GLOBAL const int*)ids)[index]
                       : (i64)((GLOBAL const u32*)ids)[index];
}

// `bounds` holds the least and the greatest so far. Threads stride over the ids.
KERNEL bound_ids(GLOBAL const void* ids, i64 type, i64 count, GLOBAL i64* bounds) {
  i64 low = id_at(ids, type, 0), high = low;
  for (i64 index = thread_number(); index < count; index += (i64)gridDim.x * blockDim.x) {
    const i64 id = id_at(ids, type, index);
    low = min(low, id);
    high = max(high, id);
  }
  for (int gap = LANES / 2; gap > 0; gap /= 2) {
    low = min(low, from_above(low, gap));
    high = max(high, from_above(high, gap));
  }
  if (threadIdx.x % LANES == 0) {
    atomicMin(&bounds[0], low);
    atomicMax(&bounds[1], high);
  }
}

KERNEL mark_ids(GLOBAL const void* ids, i64 type, i64 count, i64 low, GLOBAL u8* present) {
  if (thread_number() >= count) return;
  GLOBAL u8* mark = present + (id_at(ids, type, thread_number()) - low);
  if (!*mark) *mark = true;
}

// `totals` is the running total of `present`.
KERNEL list_ids(GLOBAL const u8* present, GLOBAL const int* totals, i64 slots, i64 low,
                GLOBAL i64* sorted) {
  const i64 slot = thread_number();
  if (slot < slots && present[slot]) sorted[totals[slot] - 1] = low + slot;
}

// Without `totals`, every id from `low` is a vertex.
KERNEL rank_by_table(GLOBAL const void* ids, i64 type, i64 count, i64 low, GLOBAL const int* totals,
                     GLOBAL u32* ranks) {
  if (thread_number() >= count) return;
  const i64 slot = id_at(ids, type, thread_number()) - low;
  ranks[thread_number()] = totals ? totals[slot] - 1 : slot;
}

KERNEL rank_by_search(GLOBAL const void* ids, i64 type, i64 count, i64 vertices,
                      GLOBAL const i64* sorted, GLOBAL u32* ranks) {
  if (thread_number() >= count) return;
  const i64 id = id_at(ids, type, thread_number());
  u32 low = 0, high = vertices - 1;
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (sorted[middle] < id) low = middle + 1; else high = middle;
  }
  ranks[thread_number()] = low;
}
