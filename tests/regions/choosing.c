// Loops whose kernels hold only under a condition that the host tests, and those that must get none.
#include <float.h>
#include <stdio.h>

enum { N = 40000 };
static double values[N];

static void range(double least, double most) {
  int at = -1;
  for (int i = 0; i < N; i++)
    if (values[i] < least) least = values[i];
    else if (values[i] > most) most = values[i], at = i;
  printf("%g %g %d\n", least, most, at);
}

// With equal bounds, a value may pass both tests.
static void ties(double least, double most) {
  int at = -1;
  for (int i = 0; i < N; i++)
    if (values[i] <= least) least = values[i];
    else if (values[i] >= most) most = values[i], at = i;
  printf("%g %g %d\n", least, most, at);
}

struct law {
  double scale;
  double (*apply)(double, double);
};
struct model {
  struct law *law;
};
static double scaled(double by, double x) { return by * x; }
static double shifted(double by, double x) { return by + x; }
static double (*current)(double, double) = shifted;

static void member(const struct model *model, int n) {
  for (int i = 0; i < n; i++) values[i] = model->law->apply(model->law->scale, values[i]);
}

static void global(void) {
  for (int i = 0; i < N; i++) values[i] = (*current)(2, values[i]);
}

static void toggle(void) { current = scaled; }

static void changes_global(void) {
  for (int i = 0; i < N; i++) {
    values[i] = current(2, values[i]);
    if (i == 77) toggle();
  }
}

static void changes_member(struct law law) {
  for (int i = 0; i < N; i++) {
    values[i] = law.apply(2, values[i]);
    if (i == 77) law.apply = shifted;
  }
}

static void changes_struct(struct law *law, const struct law *other) {
  for (int i = 0; i < N; i++) {
    values[i] = law->apply(2, values[i]);
    if (i == 77) *law = *other;
  }
}

int main(void) {
  struct law laws[] = {{3, scaled}, {5, shifted}};
#pragma nomp region
  {
    ties(0, 0);
    for (int i = 0; i < N; i++) values[i] = i ? i * 7 % 1009 : 2000;
    range(values[0], values[0]);
    range(500, 500);
    range(DBL_MAX, -DBL_MAX);
    member(&(struct model){laws}, N);
    member(&(struct model){laws + 1}, N);
    member(NULL, 0);
    member(&(struct model){(struct law *)(1ul << 46)}, 0);
    global();
    changes_global();
    changes_member(laws[0]);
    changes_struct(laws, laws + 1);
  }
  printf("%g %g\n", values[5], values[N - 1]);
}
