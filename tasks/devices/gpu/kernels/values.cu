// What both kinds of sweep do with a program's values.

FUNCTION void merge_atomically(GLOBAL Value* target, Value value) {
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    if (value.at[i] == identity().at[i]) continue;
#if ADDS
    atomicAdd(&target->at[i], value.at[i]);
#else
    union {
      scalar number;
      scalar_bits bits;
    } seen, wanted;
    seen.number = target->at[i];
    while (true) {
      Value current = identity();
      current.at[i] = seen.number;
      wanted.number = merge(current, value).at[i];
      if (wanted.bits == seen.bits) break;
      const scalar_bits found =
          atomicCAS((GLOBAL scalar_bits*)&target->at[i], seen.bits, wanted.bits);
      if (found == seen.bits) break;
      seen.bits = found;
    }
#endif
  }
}

// Declares `name.at`, and reads it if `wanted`. A slice is read once a sweep, so this keeps it from
// pushing the vectors out of the L2 cache.
#define STREAMED(T, COUNT, name, from, wanted)                             \
  union {                                                                  \
    T at[COUNT];                                                           \
    uint4 words[COUNT * sizeof(T) / 16];                                   \
  } name;                                                                  \
  _Pragma("unroll") for (int i = 0; i < (wanted) * COUNT * (int)sizeof(T) / 16; ++i) { \
    name.words[i] = __ldcs((GLOBAL const uint4*)(from) + i);               \
  }
