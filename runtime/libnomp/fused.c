/* Find the kernel that does the work of several launches, and bind it to their arguments.

   Its parameters are all the members', in order, and then the number of periods if it repeats them. Which of them
   are the same is for its variants' guards to say. A variant with no steps says that fusing gains nothing. */
#include "built_in.h"
#include "recovery.h"
#include "sequences.h"

enum { MOST_VARIANTS = 6 };

static int find_kernel(const struct member *members, size_t length, bool repeats, struct kernel **fused) {
  struct text description = {0}, name = {0};
  text_printf(&description, "{\"repeats\":%d,\"members\":[", repeats);
  for (size_t k = 0; k < length; k++) {
    text_printf(&description, k ? "," : "");
    text_json(&description, members[k].kernel->stored.data);
    text_printf(&name, "%s%s", k ? "+" : "", members[k].kernel->note_name.data);
  }
  text_printf(&description, "]}");
  text_printf(&name, repeats ? "*" : "");
  bool is_missing = members->kernel->built_in && !may_find_other_variants() && !is_built_in(name.data);
  int status = is_missing ? fail(NOMP_CACHE_MISS, "the build did not foresee them")
                          : kernel_from_function(&description, name.data, fused);
  text_free(&description);
  text_free(&name);
  return status;
}

static void bind_members(struct kernel *fused, const struct member *members, size_t length, int64_t periods) {
  size_t at = 0;
  memcpy(fused->inputs, members->inputs, LAUNCH_INPUTS * sizeof *fused->inputs);
  for (const struct member *member = members; member < members + length; member++) {
    const struct signature *signature = &member->kernel->signature;
    memcpy(inputs_of(fused, at), member->inputs + LAUNCH_INPUTS,
           signature->count * INPUTS_PER_PARAMETER * sizeof *fused->inputs);
    for (size_t k = 0; k < signature->count; k++) {
      const struct binding *own = &member->bindings[k];
      struct binding *binding = &fused->bindings[at++];
      binding->pointer = own->pointer;
      binding->mapping = own->mapping;
      binding->place = own->place;
      binding->staged = own->staged;
      if (signature->parameters[k].residence < MAPPED)
        memcpy(binding->value, own->value, signature->parameters[k].size);
    }
    fused->stages = member->stages;
  }
  if (periods) {
    inputs_of(fused, at)[VALUE] = periods;
    memcpy(fused->bindings[at].value, &(int32_t){(int32_t)periods}, sizeof(int32_t));
  }
}

static unsigned count_variants(const struct kernel *kernel) {
  unsigned count = 0;
  for (const struct variant *each = kernel->variants; each; each = each->next)
    count++;
  return count;
}

static int prepare(struct form *form, const struct member *members, size_t length, int64_t periods) {
  if (!form->fused) {
    struct kernel *found;
    TRY(find_kernel(members, length, periods, &found));
    form->fused = found;
    found->record->is_fused = true;
  }
  bind_members(form->fused, members, length, periods);
  unsigned before = count_variants(form->fused);
  int status = kernel_prepare(form->fused);
  kernel_end_lookup(form->fused);
  form->variants += count_variants(form->fused) - before;
  return status ? status : workspace_reserve(form->fused); /* the members may need less */
}

struct kernel *fused_bind(struct form *form, const struct member *members, size_t length, int64_t periods) {
  /* Another failure may be on its way to the program. */
  struct failure earlier = failure;
  bool was_unfit = device_is_unfit;
  failure.message = (struct text){0};
  int status = prepare(form, members, length, periods);
  if (status)
    say(INFORMATION, "nomp: not fusing the launches from `%s` on: %s", members->kernel->signature.name,
        failure.message.data);
  text_free(&failure.message);
  failure = earlier;
  device_is_unfit = was_unfit;
  if (status || form->variants > MOST_VARIANTS)
    form->state = DROPPED;
  if (status || !form->fused->variant->step_count)
    return NULL;
  for (size_t k = 0; k < length && profiling; k++)
    profile_share(form->fused->record, members[k].kernel->record, (uint64_t)MAX(periods, 1), members[k].bytes_touched);
  return form->fused;
}
