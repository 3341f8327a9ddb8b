#include "cloud.h"

#include <stdlib.h>

struct cloud cloud_new(int side) {
  const int count = side * side;
  vector *positions = malloc((size_t)count * sizeof *positions);
  if (positions) {
    for (int i = 0; i < count; i++)
      positions[i] = (vector){(double)(i % side) / side - 0.5, (double)(i / side) / side - 0.5};
#pragma nomp update(to: positions[0, count])
  }
  return (struct cloud){count, positions};
}

void cloud_free(struct cloud *cloud) {
#pragma nomp update(free: cloud->positions[0, cloud->count])
  free(cloud->positions);
}

// The kernel holds the library's integrator, its velocity field, and a copy of that file's `eddies`.
void cloud_advance(struct cloud *cloud, double dt) {
#pragma nomp for name("advance")
  for (int i = 0; i < cloud->count; i++)
    cloud->positions[i] = runge_kutta_step(eddies_velocity, cloud->positions[i], dt);
}

double cloud_spread(const struct cloud *cloud) {
  double sum = 0;
#pragma nomp for name("spread") reduce("sum", "+")
  for (int i = 0; i < cloud->count; i++) {
    const vector at = cloud->positions[i];
    sum += at.x * at.x + at.y * at.y;
  }
  return sum / cloud->count;
}
