// What both kinds of sweep do with a program's values.

template <int BYTES> struct Bits { typedef u32 type; };
template <> struct Bits<8> { typedef u64 type; };

__device__ __forceinline__ void merge_atomically(Value* target, const Value& value) {
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    if (value.at[i] == identity().at[i]) continue;
#if ADDS
    atomicAdd(&target->at[i], value.at[i]);
#else
    union Word {
      scalar number;
      Bits<sizeof(scalar)>::type bits;
    } seen, wanted;
    seen.number = target->at[i];
    while (true) {
      Value current = identity();
      current.at[i] = seen.number;
      wanted.number = merge(current, value).at[i];
      if (wanted.bits == seen.bits) break;
      const auto found =
          atomicCAS(reinterpret_cast<decltype(seen.bits)*>(&target->at[i]), seen.bits, wanted.bits);
      if (found == seen.bits) break;
      seen.bits = found;
    }
#endif
  }
}
