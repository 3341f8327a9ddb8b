/* `declare target`, and regions that the host runs on the device's data. Linked with library.c. */
#include "expect.h"

#pragma omp begin declare target
extern int table[4];
int where(void);
void bump(int *cell);
#pragma omp end declare target

static int scale = 2, linked[4] = {1};
#pragma omp declare target enter(scale) link(linked)

static int scaled(int i) { return scale++ * linked[i]; }

static void declared(void) {
  int seen = 0;
  scale = table[0] = 100, linked[0] = 3;
#pragma omp target map(from: seen) map(to: linked, scale)
  seen = scaled(0) + table[0];
  EXPECT(seen, 16);
  EXPECT(scale, 100);
#pragma omp target update from(scale)
  EXPECT(scale, 3);
}

struct list {
  int value;
  struct list *next;
};

static void reachable(void) {
  static const int constant[2] = {4, 5};
  struct list second = {2, NULL}, first = {1, &second}, *head = &first;
  int scalar = 1, kept[1] = {1}, copy[1] = {1}, place = -1, *memory = omp_target_alloc(sizeof(int), 0), *end = NULL;
#pragma omp target enter data map(to: head[0:1], head->next[0:1], constant)
  second.value = 50;
#pragma omp target map(to: kept) map(from: place, end) firstprivate(copy) is_device_ptr(memory)
  {
    bump(&head->next->value), bump(&scalar), bump(kept), bump(copy);
    *memory = scalar + kept[0] + copy[0] + constant[1];
    place = where(), end = memory + 1;
  }
  EXPECT(second.value + scalar + kept[0] + copy[0], 53);
  EXPECT(end - memory, 1);
  EXPECT(place * 10 + where(), 1);
#pragma omp target exit data map(from: head->next[0:1]) map(delete: head[0:1], constant)
  EXPECT(second.value, 3);
  omp_target_memcpy(&scalar, memory, sizeof scalar, 0, 0, omp_get_initial_device(), 0);
  EXPECT(scalar, 11);
  omp_target_free(memory, 0);
#pragma omp target update from(table)
  EXPECT(table[0], 10);
  EXPECT(table[1], 24);
}

static void fill(int *cells) {
#pragma omp target teams distribute parallel for map(cells[0:4])
  for (int i = 0; i < 4; i++) cells[i] = 1 + where();
}

static void threads(void) {
  int teams = 0, members = 0, initial = 0, most[2] = {0}, once[2] = {0};
#pragma omp target teams num_teams(2) reduction(+: teams)
  teams++;
  EXPECT(teams, 2);
#pragma omp target parallel num_threads(3) reduction(+: members, initial)
  {
    members++, initial += omp_is_initial_device();
#if defined __clang__ && __clang_major__ < 17 /* there, every thread runs all of a `loop` */
#pragma omp for
#else
#pragma omp loop
#endif
    for (int i = 0; i < 2; i++) once[i]++;
  }
  EXPECT(members * 10 + initial + once[1], 31);
#pragma omp parallel for num_threads(2)
  for (int k = 0; k < 2; k++) {
#pragma omp target teams distribute parallel for thread_limit(1) map(most[k:1])
    for (int i = 0; i < 8; i++) most[k] += omp_get_num_threads();
  }
  EXPECT(most[0] + most[1], 16);
  int rows[2][4] = {{0}};
#pragma omp parallel num_threads(2)
  fill(rows[omp_get_thread_num()]);
  for (int i = 0; i < 8; i++) EXPECT(rows[i / 4][i % 4], 1);
}

int main(void) {
  declared(), reachable(), threads();
  return failures;
}
