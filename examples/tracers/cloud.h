// Tracers that drift with the flow.
#ifndef CLOUD_H
#define CLOUD_H

#include "flow.h"

struct cloud {
  int count;
  vector *positions;
};

// A square of `side` by `side` tracers. `positions` is null if there is no memory for them.
struct cloud cloud_new(int side);
void cloud_free(struct cloud *cloud);
void cloud_advance(struct cloud *cloud, double dt);
// The mean square distance from the origin.
double cloud_spread(const struct cloud *cloud);

#endif
