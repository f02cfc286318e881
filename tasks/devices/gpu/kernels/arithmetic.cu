// Python's // and %, which round down. As in NumPy, dividing an integer by 0 gives 0.

template <class T>
__device__ T floor_remainder(T a, T b) {
  if (b == 0) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
__device__ T floor_divide(T a, T b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

__device__ double floor_remainder(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

__device__ double floor_divide(double a, double b) {
  return b == 0 ? a / b : rint((a - floor_remainder(a, b)) / b);
}

__device__ float floor_remainder(float a, float b) { return floor_remainder((double)a, (double)b); }

__device__ float floor_divide(float a, float b) { return floor_divide((double)a, (double)b); }
