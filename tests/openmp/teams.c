/* Teams of threads inside `target`. The functions named `kept_*` must run on the host's threads. */
#include "expect.h"

enum { N = 5000 };
static int x[N], y[N], place[N];

static void shared_loops(void) {
  int total = 0;
#pragma omp target parallel num_threads(4) map(from: x, place) map(total)
  {
#pragma omp for nowait
    for (int i = 0; i < N; i++) place[i] = (i * 7 + 3) % N;
#pragma omp barrier
#pragma omp for reduction(+: total)
    for (int i = 0; i < N; i++) total += x[place[i]] = i % 5;
  }
  EXPECT(total, 2 * N);
}

static void phases(void) {
  int steps = 0, scale = 0;
#pragma omp target map(from: y) map(steps, scale)
#pragma omp parallel
  for (int step = 0; step < 3; step++) {
#pragma omp single
    scale += 2;
#pragma omp for
    for (int i = 0; i < N; i++) y[i] = scale * i;
#pragma omp barrier
#pragma omp master
    steps++;
  }
  EXPECT(steps * 100 + y[7], 342);
}

static void counts_are_upper_bounds(void) {
  int teams[2] = {0}, which = 1;
#pragma omp target teams distribute num_teams(8) map(teams, y)
  for (int i = 0; i < N; i++) {
    if (omp_get_team_num() == 0) teams[which] = omp_get_num_teams();
    y[i] = omp_get_team_num() < omp_get_num_teams();
  }
  EXPECT(teams[1] + y[N - 1], 2);
}

static void kept_own_tally(void) {
  int total = 0;
#pragma omp target parallel map(total) map(to: place)
  {
    int tally[4] = {0};
#pragma omp for
    for (int i = 0; i < N; i++) tally[place[i] % 4] = tally[place[i] % 4] % N + 1;
#pragma omp atomic
    total += tally[1];
  }
  EXPECT(total, N / 4);
}

static void kept_quarters(void) {
#pragma omp target parallel num_threads(4) map(from: y)
  for (int i = 0; i < N / 4; i++) y[omp_get_thread_num() * (N / 4) + i] = 9;
  EXPECT(y[N - 1], 9);
}

int main(void) {
  shared_loops(), phases(), counts_are_upper_bounds(), kept_own_tally(), kept_quarters();
  return failures;
}
