// Python's // and %, which round down. As in NumPy, dividing an integer by 0 gives 0.

#define FLOOR_DIVISION(T)                                                \
  FUNCTION T floor_remainder(T a, T b) {                                 \
    if (b == 0) return 0;                                                \
    const T rest = a % b;                                                \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;         \
  }                                                                      \
  FUNCTION T floor_divide(T a, T b) {                                    \
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));      \
  }
FLOOR_DIVISION(int) FLOOR_DIVISION(u32) FLOOR_DIVISION(i64) FLOOR_DIVISION(u64)

FUNCTION double floor_remainder(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

FUNCTION double floor_divide(double a, double b) {
  return b == 0 ? a / b : rint((a - floor_remainder(a, b)) / b);
}

FUNCTION float floor_remainder(float a, float b) { return floor_remainder((double)a, (double)b); }

FUNCTION float floor_divide(float a, float b) { return floor_divide((double)a, (double)b); }
