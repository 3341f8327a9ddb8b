// Searches that take their first candidate untested, or skip with `continue`, keep what C keeps among NaNs.
// parallel: unset by_index first_trip nested skipping flagged loaded_ends
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

enum { SIDE = 100, N = SIDE * SIDE };

static double a[N];

static void search(int n, int start) {
  double best = -5, top = 1e9, least = 3;
  int at = start, chosen = start, row = -1, column = -1;
  size_t place = 0;
#pragma nomp update(to: a)
#pragma nomp for name("unset") reduce("best", "min")
  for (int i = 0; i < n; i++)
    if (at < 0 || a[i] < best) best = a[i], at = i;
#pragma nomp for name("by_index") reduce("chosen", "max")
  for (int i = 0; i < n; i++)
    if (i % 3 && (chosen == -1 || a[i] >= a[chosen])) chosen = i;
#pragma nomp for name("first_trip") reduce("top", "max")
  for (size_t i = 0; i < (size_t)n; i++)
    if (i == 0 || a[i] > top) top = a[i], place = i;
  printf("%g %d, %d, %g %zu\n", best, at, chosen, top, place);
  bool is_found = false;
#pragma nomp for name("nested") reduce("best", "min")
  for (int r = 0; r < SIDE; r++)
    for (int c = 0; c < SIDE; c++) {
      double v = a[r * SIDE + c];
      if (v <= best || !is_found) best = v, row = r, column = c, is_found = true;
    }
#pragma nomp for name("skipping") reduce("least", "min")
  for (int i = 0; i < n; i++) {
    if (i % 7 == 3 || a[i] >= least) continue;
    least = a[i];
    at = i;
  }
  top = 0;
#pragma nomp for name("flagged") reduce("top", "max")
  for (int i = 0; i < n; i++) {
    bool is_better = a[i] > top;
    place = is_better ? (size_t)i : place;
    top = is_better ? a[i] : top;
  }
  printf("%g, ", top);
  static const int ends[] = {3, N - 2};
#pragma nomp for name("loaded_ends") reduce("top", "min")
  for (int i = ends[0]; i < ends[n > 0]; i++)
    if (a[i] < top) top = a[i], chosen = i;
  printf("%d, ", chosen);
  printf("%g %d %d, %g %d, %g %zu\n", best, row, column, least, at, top, place);
}

int main(void) {
  int holes[] = {-1, 0, 1, 40, 39, 5000, N - 1};
  search(0, -1);
  for (int k = 0; k < 7; k++) {
    for (int i = 0; i < N; i++) a[i] = i == holes[k] ? NAN : (i * 377 + 5) % 1009 + i / 4000;
    search(N, -1);
    search(N, 7);
  }
  return 0;
}
