// What an operator's function writes with, and how its offers are merged.

// The lanes that get here together all have vertices of one word, each its own bit.
__device__ __forceinline__ void put_bit(u32* bits, i64 v, bool value) {
  const u32 lanes = __activemask(), ones = __ballot_sync(lanes, value);
  if (lane_number() != __ffs(lanes) - 1) return;
  if (ones) atomicOr(&bits[v / 32], ones);
  if (ones != lanes) atomicAnd(&bits[v / 32], ones | ~lanes);
}

__device__ __forceinline__ void atomicAdd(i64* place, i64 value) {
  atomicAdd((u64*)place, (u64)value);
}

// Says whether the offer changed the value.
template <class T>
__device__ __forceinline__ bool merge(T* place, T offer) {
  if constexpr (BY_MIN) {
    return offer < *place && offer < atomicMin(place, offer);
  } else {
    atomicAdd(place, offer);
    return true;
  }
}
