// The graph generators: a thread for each edge. cpu/generate.py computes the same edges, bit for bit.

// Number `counter` of the SplitMix64 sequence that starts at `key`.
FUNCTION u64 random_bits(u64 key, u64 counter) {
  u64 bits = key + (counter + 1) * 0x9E3779B97F4A7C15u;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
  return bits ^ bits >> 31;
}

// A permutation of the `scale`-bit numbers: each step can be undone.
FUNCTION u64 scramble(u64 vertex, int scale, u64 key) {
  for (int step = 0; step < 3; ++step) {
    const u64 bits = random_bits(~key, step);
    vertex = (vertex * (bits | 1) + (bits >> 32)) & (((u64)1 << scale) - 1);
    vertex ^= vertex >> (scale / 2 + 1);
  }
  return vertex;
}

KERNEL generate(int kind, int size, u64 seed, i64 first, i64 count, GLOBAL u32* src,
                GLOBAL u32* dst) {
  if (thread_number() >= count) return;
  const i64 edge = first + thread_number();
  const u64 key = random_bits(seed, 0);
  u64 u = 0, v = 0;
  if (kind == RMAT) {  // a quadrant at each level, from 16 random bits
    const int draws = (size + 3) / 4;
    for (int draw = 0; draw < draws; ++draw) {
      const u64 bits = random_bits(key, edge * 8 + draw);
      for (int level = 0; level < 4; ++level) {
        const int dice = bits >> 16 * level & 0xFFFF;
        const bool lower = dice >= RMAT_AB;
        u = u << 1 | lower;
        v = v << 1 | ((dice >= RMAT_A) ^ lower ^ (dice >= RMAT_ABC));
      }
    }
    u = scramble(u >> (4 * draws - size), size, key);
    v = scramble(v >> (4 * draws - size), size, key);
  } else if (kind == GRID) {  // the edges that go down, then those that go right
    const i64 across = edge - (i64)size * (size - 1);
    u = across < 0 ? edge : across + across / (size - 1);
    v = u + (across < 0 ? size : 1);
  } else {
    const u64 bits = random_bits(key, edge), mask = ((u64)1 << size) - 1;
    u = bits & mask;
    v = bits >> 32 & mask;
  }
  src[thread_number()] = u == v ? NO_VERTEX : (u32)u;
  dst[thread_number()] = u == v ? NO_VERTEX : (u32)v;
}
