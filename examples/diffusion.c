// A step of heat conduction in which the conductivity depends on the temperature. Usage: diffusion [side]
#include "example.h"

static inline real conductivity(real temperature, real activation) {
  return sqrt(1 + temperature) * exp(-activation / (1 + temperature));
}

static inline real inflow(real here, real there, real activation) {
  return (conductivity(here, activation) + conductivity(there, activation)) / 2 * (there - here);
}

static void conduct(int ny, int nx, real activation, real *next, const real *u) {
  KERNEL(name("conduct"), nonlinear_sweep(j, i, u))
  for (int j = 1; j < ny - 1; j++)
    for (int i = 1; i < nx - 1; i++) {
      const real *at = u + j * nx + i;
      const real here = at[0];
      next[j * nx + i] = here + 0.1 * (inflow(here, at[-1], activation) + inflow(here, at[1], activation) +
                                       inflow(here, at[-nx], activation) + inflow(here, at[nx], activation));
    }
}

int main(int argc, char **argv) {
  const int n = argument(argc, argv, 1, 301);
  const size_t area = (size_t)n * (n + 3);
  real *u = random_array(area), *next = random_array(area);
  TIMED("conduct", conduct(n, n + 3, 0.7, next, u));
  print_checksum("conduct", next, area);
}
