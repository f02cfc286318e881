// Between bitmaps and lists of vertices.

KERNEL mark(GLOBAL u32* bits, GLOBAL const u32* vertices, i64 count) {
  if (thread_number() < count) claim(bits, vertices[thread_number()]);
}

// A thread reads each word. Its warp then lists the words' vertices together, a lane for each bit,
// so that the writes are coalesced. With `known`, only what that lacks is listed, and is put in
// `frontier`. `size` receives the vertices, their arcs and their greatest degree.
KERNEL collect(GLOBAL const u32* bits, GLOBAL u32* known, GLOBAL u32* frontier, i64 words,
               GLOBAL const u32* degrees, GLOBAL u32* queue, GLOBAL u64* size) {
  const i64 index = thread_number();
  const int lane = lane_number();
  u32 word = index < words ? bits[index] : 0;
  if (known && index < words) {
    const u32 old = known[index];
    known[index] = word;
    frontier[index] = word &= ~old;
  }
  u32 filled = ballot(word);
  if (!filled) return;

  const u32 count = warp_sum(warp, __popc(word));
  u64 place = from_lane(lane == 0 ? atomicAdd(&size[0], (u64)count) : 0, 0);
  u64 arcs = 0;
  u32 widest = 0;
  for (; filled; filled &= filled - 1) {
    const int owner = __ffs(filled) - 1;
    const u32 its_word = from_lane(word, owner);
    if (its_word >> lane & 1) {
      const u32 v = 32 * (index - lane + owner) + lane;
      queue[place + __popc(its_word & ((1u << lane) - 1))] = v;
      arcs += degrees[v];
      widest = max(widest, degrees[v]);
    }
    place += __popc(its_word);
  }
  arcs = warp_sum(warp, arcs);
  widest = ~warp_min(warp, ~widest);
  if (lane == 0) {
    atomicAdd(&size[1], arcs);
    atomicMax(&size[2], (u64)widest);
  }
}
