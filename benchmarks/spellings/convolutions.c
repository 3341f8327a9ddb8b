// A layer of 3 x 3 filters: `depth` planes of n + 2 by n + 2 in, and as many of n by n out.
#include "spellings.h"

#define LAYER int depth, int n, const double *in, const double *weights, double *out
#define IN(c, y, x) in[((c) * (n + 2) + (y)) * (n + 2) + (x)]
#define WEIGHT(f, c, dy, dx) weights[(((f) * depth + (c)) * 3 + (dy)) * 3 + (dx)]
#define OUT(f, y, x) out[((f) * n + (y)) * n + (x)]

static void gathering(LAYER) {
#pragma nomp for
  for (int f = 0; f < depth; f++)
    for (int y = 0; y < n; y++)
      for (int x = 0; x < n; x++) {
        double sum = 0;
        for (int c = 0; c < depth; c++)
          for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) sum += IN(c, y + dy, x + dx) * WEIGHT(f, c, dy, dx);
        OUT(f, y, x) = sum;
      }
}

static void plane_by_plane(LAYER) {
#pragma nomp for
  for (int c = 0; c < depth; c++)
    for (int f = 0; f < depth; f++)
      for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++)
          for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) OUT(f, y, x) += IN(c, y + dy, x + dx) * WEIGHT(f, c, dy, dx);
}

static void weight_by_weight(LAYER) {
#pragma nomp for
  for (int f = 0; f < depth; f++)
    for (int c = 0; c < depth; c++)
      for (int dy = 0; dy < 3; dy++)
        for (int dx = 0; dx < 3; dx++) {
          const double weight = WEIGHT(f, c, dy, dx);
          for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) OUT(f, y, x) += weight * IN(c, y + dy, x + dx);
        }
}

static void any_window(int side, LAYER) {
#pragma nomp for
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++)
      for (int f = 0; f < depth; f++)
        for (int c = 0; c < depth; c++)
          for (int dy = 0; dy < side; dy++)
            for (int dx = 0; dx < side; dx++)
              OUT(f, y, x) += IN(c, y + dy, x + dx) * weights[((f * depth + c) * side + dy) * side + dx];
}

int main(int argc, char **argv) {
  const int depth = size(argc, argv, 33, 64, 128), n = size(argc, argv, 35, 128, 384), count = depth * n * n;
  const int inputs = depth * (n + 2) * (n + 2), factors = depth * depth * 9;
  double *in = numbers(inputs, 1), *weights = numbers(factors, 2), *start = numbers(count, 3), *out = numbers(count, 3);
#pragma nomp update(to: in[0, inputs], weights[0, factors])
  MEASURE(gathering, depth, n, in, weights, out);
  MEASURE(plane_by_plane, depth, n, in, weights, out);
  MEASURE(weight_by_weight, depth, n, in, weights, out);
  MEASURE(any_window, 3, depth, n, in, weights, out);
  return 0;
}
