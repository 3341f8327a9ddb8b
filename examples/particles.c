// The potential at each particle, from all others and from a neighbour list.
// Usage: particles [count for all pairs] [count for the list]
#include "example.h"
#include "sparse_matrix.h"

typedef struct { real x, y, z, charge; } Particle;

static inline real potential(Particle at, Particle source) {
  const real dx = source.x - at.x, dy = source.y - at.y, dz = source.z - at.z;
  return source.charge / sqrt(dx * dx + dy * dy + dz * dz + 0.01);
}

static void from_all(int n, const Particle *p, real *out) {
  KERNEL(name("from_all"), all_pairs(i, j, p))
  for (int i = 0; i < n; i++) {
    const Particle self = p[i];
    real sum = 0;
    for (int j = 0; j < n; j++) sum += potential(self, p[j]);
    out[i] = sum;
  }
}

static void from_list(int n, const int *first, const int *neighbour, const Particle *p, real *out) {
  KERNEL(name("from_list"), neighbours(i, k))
  for (int i = 0; i < n; i++) {
    real sum = 0;
    for (int k = first[i]; k < first[i + 1]; k++) sum += potential(p[i], p[neighbour[k]]);
    out[i] = sum;
  }
}

int main(int argc, char **argv) {
  const int few = argument(argc, argv, 1, 333), many = argument(argc, argv, 2, 1001);
  real *out = random_array(few);
  const Particle *p = (Particle *)random_array(4 * few);
  TIMED("from_all", from_all(few, p, out));
  print_checksum("from_all", out, few);

  int *first, *neighbour;
  banded_pattern(many, 0, &first, &neighbour);
  out = random_array(many), p = (Particle *)random_array(4 * many);
  TIMED("from_list", from_list(many, first, neighbour, p, out));
  print_checksum("from_list", out, many);
}
