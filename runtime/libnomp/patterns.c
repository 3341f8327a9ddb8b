/* Learn which sequences of launches come again, and would run faster as one. */
#include "sequences.h"

enum { MOST_PATTERNS = 2048, MOST_MISSES = 4 };
/* A solver that keeps waiting for a sum is bound by latency, so the little that it saves is much of its time. */
enum { MANY_WAITS = 50 };
/* In seconds. A compile costs far more, but only the first run pays for it. Each raises the price of the next. */
static const double LEAST_SAVING = 1e-3;

static struct pattern patterns[MOST_PATTERNS];
static size_t pattern_count, forms_wanted;

struct pattern *pattern_after(struct pattern *parent, struct kernel *kernel, uint64_t shape) {
  struct pattern **first = parent ? &parent->children : &kernel->patterns;
  for (struct pattern *each = *first; each; each = each->sibling)
    if (each->kernel == kernel && each->shape == shape)
      return each;
  if (pattern_count == MOST_PATTERNS)
    return NULL;
  patterns[pattern_count] = (struct pattern){
      .kernel = kernel, .shape = shape, .length = parent ? parent->length + 1 : 1, .parent = parent, .sibling = *first};
  return *first = &patterns[pattern_count++];
}

void pattern_credit(struct pattern *pattern, struct form *form, double seconds, bool was_awaited) {
  form->saving += seconds;
  form->waits += was_awaited;
  bool pays = settings.fuse >= FUSE_EAGERLY || form->waits >= MANY_WAITS ||
              form->saving >= LEAST_SAVING * (double)(forms_wanted + 1);
  if (form->state != WATCHED || !pays)
    return;
  form->state = WANTED;
  forms_wanted++;
  while ((pattern = pattern->parent))
    pattern->wanted_below++;
}

void pattern_note_use(struct pattern *pattern, struct form *form, bool was_used) {
  form->misses = was_used ? 0 : form->misses + 1;
  if (form->misses < MOST_MISSES && form->state == WANTED)
    return;
  form->state = DROPPED;
  while ((pattern = pattern->parent))
    pattern->wanted_below--;
}

void patterns_forget(void) {
  while (pattern_count)
    patterns[--pattern_count].kernel->patterns = NULL;
  forms_wanted = 0;
}
