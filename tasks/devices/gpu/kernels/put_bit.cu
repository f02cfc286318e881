// How an operator's function writes a bit of its own vertex.

FUNCTION void put_bit(GLOBAL u32* bits, i64 v, bool value) {
#ifdef active_lanes  // those that get here together have vertices of one word, each its own bit
  const u32 lanes = active_lanes(), ones = __ballot_sync(lanes, value);
  if (lane_number() != __ffs(lanes) - 1) return;
#else
  const u32 lanes = 1u << v % 32, ones = value ? lanes : 0;
#endif
  if (ones) atomicOr(&bits[v / 32], ones);
  if (ones != lanes) atomicAnd(&bits[v / 32], ones | ~lanes);
}
