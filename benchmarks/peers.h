// What the CUDA peers share: checked calls, and the examples' data on the device.
#include "../examples/example.h"

#define CHECK(call) do { if (int status = (call)) fprintf(stderr, "%s: error %d\n", #call, status), exit(1); } while (0)
#define ON_DEVICE(name, ...) TIMED(name, __VA_ARGS__; CHECK(cudaDeviceSynchronize()))
constexpr bool is_double = sizeof(real) == 8;
static const real one = 1, zero = 0;

template <class T> static T *copied(const T *host, size_t n) {
  T *device;
  CHECK(cudaMalloc(&device, (n + 1) * sizeof(T)));
  CHECK(cudaMemcpy(device, host, n * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

struct Array {
  size_t n;
  real *host, *device;
  explicit Array(size_t n) : n(n), host(random_array(n)), device(copied(host, n)) {}
  operator real *() const { return device; }
  void print(const char *name) const {
    CHECK(cudaMemcpy(host, device, n * sizeof(real), cudaMemcpyDeviceToHost));
    print_checksum(name, host, n);
  }
};
