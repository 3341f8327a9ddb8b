// Searches, last values and integer scans run in parallel, and keep the very element that plain C keeps.
// parallel: first last both by_index grid paired chosen ties latest prefix offsets in_place peak two
#include <math.h>
#include <stdio.h>

enum { N = 70001, SIDE = 260 };

struct item { float size; int id; };

static double cost[N];
static struct item items[N];
static int count[N], start[N + 1], found[4];
static long running[N], stats[2];

static void show(void) {
  unsigned long sum = 0;
#pragma nomp update(from: count, start, running, found)
  for (int i = 0; i < N; i++) sum = 31 * sum + count[i] + start[i + 1] + running[i];
  printf("%lu %d %d %d\n", sum, found[0], found[1], found[2]);
}

int main(int argc, char **argv) {
  int n = N + 1 - argc, at = -1, other = -1;
  double best = INFINITY, worst = 0;
  for (int i = 0; i < N; i++) {
    cost[i] = i % 1000 == 0 ? NAN : i % 4001 == 7 ? (i % 2 ? 0.0 : -0.0) : 1 + (i * 37) % 501;
    items[i] = (struct item){(i * 91) % 1013, i};
    count[i] = (i * 7) % 5;
  }
#pragma nomp update(to: cost, items, count, start, running, found)
#pragma nomp for name("first") reduce("best", "min") parallel("i")
  for (int i = 0; i < n; i++)
    if (cost[i] < best) best = cost[i], at = i;
  printf("%d %d\n", !!signbit(best), at);
#pragma nomp for name("last") reduce("worst", "max")
  for (int i = n - 1; i >= 0; i--) {
    double square = cost[i] * cost[i];
    if (count[i] && worst <= square) {
      at = i;
      worst = square;
    }
  }
  printf("%g %d\n", worst, at);
  best = 100, worst = 1e9;
#pragma nomp for name("both") reduce("best", "min") reduce("worst", "max")
  for (int i = 0; i < n; i++) {
    if (cost[i] <= best) best = cost[i], at = i;
    if (cost[i] > worst) worst = cost[i], other = i;
  }
  printf("%g %d %g %d\n", best, at, worst, other);
#pragma nomp for name("by_index")
  for (int i = 1; i < n; i++)
    if (fabsf(items[i].size) > fabsf(items[found[0]].size)) found[0] = i;
  best = 0;
#pragma nomp for name("grid") reduce("best", "max")
  for (int j = 0; j < SIDE; j++)
    for (int i = 0; i < SIDE; i++)
      if (cost[j * SIDE + i] > best) best = cost[j * SIDE + i], at = j, other = i;
  printf("%g %d %d\n", best, at, other);
  struct item top = {-1, -1};
#pragma nomp for name("paired")
  for (int i = 0; i < n; i++)
    if (items[i].size >= top.size) top = items[i];
  printf("%g %d\n", top.size, top.id);
  best = 1e9;
#pragma nomp for name("chosen") reduce("best", "min")
  for (int i = 0; i < n; i++) {
    at = cost[i] < best ? i : at;
    best = cost[i] < best ? cost[i] : best;
  }
  printf("%g %d\n", best, at);
  best = 1e9;
#pragma nomp for name("ties") reduce("best", "min")
  for (int i = 0; i < n; i++)
    if (items[i].size < best || (items[i].size == best && i % 5000 > at)) best = items[i].size, at = i % 5000;
  printf("%g %d\n", best, at);
#pragma nomp for name("latest")
  for (int i = 0; i < n; i++)
    if (items[i].size == 5) found[1] = i;
  long sum = 3;
#pragma nomp for name("prefix")
  for (int i = 0; i < n; i++) {
    running[i] = sum;
    if (i % 30000 == 7) printf("%ld so far\n", sum);
    if (count[i] > 1) sum += 2 * count[i];
  }
  show();
#pragma nomp for name("offsets")
  for (int i = 0; i < n; i++) start[i + 1] = start[i] + count[i];
  show();
#pragma nomp for name("in_place")
  for (int i = n - 2; i >= 0; i--) count[i] += count[i + 1];
  show();
  int level = 0, peak = 0;
#pragma nomp for name("peak") reduce("peak", "max")
  for (int i = 0; i < n; i++) {
    level += items[i].size > 506 ? 1 : -1;
    if (level > peak) peak = level, at = i;
  }
  printf("%d %d\n", peak, at);
#pragma nomp for name("two") reduce(stats[0], "+") reduce(stats[1], "max")
  for (int i = 0; i < n; i++) {
    stats[0] += start[i];
    stats[1] = start[i] > stats[1] ? start[i] : stats[1];
  }
  printf("%ld %ld\n", stats[0], stats[1]);

  // These carry more than a search or a scan can, and stay in order.
  best = 1e9, sum = 0;
#pragma nomp for
  for (int i = 0; i < n; i++)
    if (items[i].size < best) best = items[i].size + 100, found[2] = i;
#pragma nomp for
  for (int i = 0; i < n; i++) running[i] = sum += sum % 3 + 1;
  show();
  long twice = 0;
#pragma nomp for
  for (int i = 0; i < n; i++) {
    running[i] = twice % 7;
    twice += running[i] + 1;
  }
  show();
  return 0;
}
