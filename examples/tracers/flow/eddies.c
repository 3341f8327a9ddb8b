#include <math.h>

#include "flow.h"

enum { EDDIES = 6 };

static struct eddy {
  vector centre;
  double spin;
} eddies[EDDIES];
static const double core = 0.05; // keeps the speed finite at a centre

void eddies_arrange(double radius, double strength) {
  for (int k = 0; k < EDDIES; k++) {
    const double angle = 2 * acos(-1) * k / EDDIES;
    eddies[k] = (struct eddy){{radius * cos(angle), radius * sin(angle)}, k % 2 ? -strength : strength};
  }
}

vector eddies_velocity(vector at) {
  vector sum = {0, 0};
  for (int k = 0; k < EDDIES; k++) {
    const double dx = at.x - eddies[k].centre.x, dy = at.y - eddies[k].centre.y;
    const double swirl = eddies[k].spin / (dx * dx + dy * dy + core);
    sum.x -= swirl * dy;
    sum.y += swirl * dx;
  }
  return sum;
}
