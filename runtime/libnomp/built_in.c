/* A note holds one kernel for one target. It starts with a title: "NAME BUILD -fnomp-aot=TARGET".

   A pragma's kernel is named by its digest. A fused one has its members' names with `+` between them, and then `*` if it
   repeats them. */
#include "built_in.h"

#include <link.h>

#include "settings.h"

/* Defined only by static/loader.c. */
extern const bool has_no_loader __attribute__((weak));

bool program_is_static(void) { return &has_no_loader != NULL; }

static const char OWNER[] = "nomp";

struct walk {
  void (*visit)(const char *title, struct reader note, void *state);
  void *state;
};

static void walk_segment(const struct walk *walk, const char *at, const char *end, size_t alignment) {
  for (ElfW(Nhdr) head; (size_t)(end - at) >= sizeof head;) {
    memcpy(&head, at, sizeof head);
    size_t start = round_up(sizeof head + head.n_namesz, alignment);
    size_t size = round_up(start + head.n_descsz, alignment);
    if (size > (size_t)(end - at))
      return;
    if (head.n_namesz == sizeof OWNER && !memcmp(at + sizeof head, OWNER, sizeof OWNER))
      walk->visit(at + start + sizeof(int64_t), (struct reader){at + start, at + start + head.n_descsz, false},
                  walk->state);
    at += size;
  }
}

static int walk_module(struct dl_phdr_info *module, size_t size, void *walk) {
  (void)size;
  for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum; each++) {
    const char *start = (const char *)(module->dlpi_addr + each->p_vaddr);
    if (each->p_type == PT_NOTE)
      walk_segment(walk, start, start + each->p_memsz, each->p_align == 8 ? 8 : 4);
  }
  return 0;
}

static void each_note(void (*visit)(const char *, struct reader, void *), void *state) {
  dl_iterate_phdr(walk_module, &(struct walk){visit, state});
}

struct wanted {
  char *title;
  struct built_in **last;
  bool is_there;
};

static char *title_of(const char *name, const char *build) { return formatted("%s %s", name, build); }

/* A copy is aligned for words, and outlives a library that is unloaded. */
static void take(const char *title, struct reader note, void *state) {
  struct wanted *wanted = state;
  if (strncmp(title, wanted->title, strlen(wanted->title)))
    return;
  wanted->is_there = true;
  if (!wanted->last)
    return;
  struct built_in *found = allocate(1, sizeof *found);
  text_append(&found->note, note.at, bytes_left(note));
  struct reader reader = {found->note.data, found->note.data + found->note.size, false};
  const char *equals = strchr(read_blob(&reader).at, '=');
  found->target = equals ? equals + 1 : "";
  bool is_whole = built_in_decode(found, reader);
  if (is_whole && found->is_linked == program_is_static()) {
    *wanted->last = found;
    wanted->last = &found->next;
  } else {
    built_in_discard(found);
  }
}

void built_in_find(struct kernel *kernel) {
  if (!kernel->note_name.size || settings.check)
    return;
  struct wanted wanted = {title_of(kernel->note_name.data, NOMP_BUILD), &kernel->built_in, false};
  each_note(take, &wanted);
  free(wanted.title);
}

bool is_built_in(const char *note_name) {
  struct wanted wanted = {title_of(note_name, ""), NULL, false};
  each_note(take, &wanted);
  free(wanted.title);
  return wanted.is_there;
}

void note_other_build(const struct kernel *kernel) {
  if (is_built_in(kernel->note_name.data))
    text_printf(&failure.message, "\nnote: the program holds this kernel compiled, but %s",
                settings.check ? "not for NOMP_CHECK" : "for another version of libnomp.so");
}

void built_in_unload(struct kernel *kernel) {
  for (struct built_in *each = kernel->built_in; each; each = each->next)
    for (struct stored_plan *plan = each->plans; plan < each->plans + each->plan_count; plan++) {
      if (plan->variant)
        variant_free(plan->variant);
      plan->variant = NULL;
    }
}

void built_in_free(struct kernel *kernel) {
  built_in_unload(kernel);
  for (struct built_in *each; (each = kernel->built_in);) {
    kernel->built_in = each->next;
    built_in_discard(each);
  }
}

static int capability(const char *arch) { return atoi(arch + strlen("sm_")); }

static bool is_supplement(const struct built_in *each) { return strstr(each->target, " supplement"); }

static bool suits_device(const struct built_in *each) {
  if (strcmp(each->backend, backend->name))
    return false;
  if (backend == &cpu_backend)
    return !cpu_lacks(each->arch);
  if (each->local_memory > device.local_memory + device.extra_local_memory)
    return false;
  if (backend == &cuda_backend) /* a cubin runs on the later minor revisions of its own major one */
    return capability(each->arch) / 10 == capability(device.arch) / 10 &&
           capability(each->arch) <= capability(device.arch) && each->driver <= atoi(device.driver);
  /* Code for any GPU lacks the way around a fault of NVIDIA's compiler. */
  return !strcmp(each->type, "gpu") == !strcmp(device.type, "gpu") &&
         !*each->vendor == !strstr(device.vendor, "NVIDIA") &&
         each->max_threads_per_block <= device.max_threads_per_block;
}

/* Of the targets that suit a device, a later instruction set has the later name. Each may have a second note, with the
   variants that the link has added. */
static struct built_in *for_device(const struct kernel *kernel) {
  struct built_in *best = NULL;
  for (struct built_in *each = kernel->built_in; each; each = each->next)
    if (suits_device(each) && !is_supplement(each) && (!best || strcmp(each->arch, best->arch) > 0))
      best = each;
  return best;
}

static int report_other_device(const struct kernel *kernel) {
  int status = fail(backend->failure, "kernel `%s` is not compiled for %s (%s%s%s)",
                    kernel->signature.name, device.name, backend->name, *device.arch ? ":" : "", device.arch);
  for (const struct built_in *each = kernel->built_in; each; each = each->next) {
    if (is_supplement(each))
      continue;
    text_printf(&failure.message, "\nnote: it is compiled for %s", each->target);
    if (strcmp(each->backend, backend->name))
      continue;
    if (backend == &cpu_backend)
      text_printf(&failure.message, ", and this CPU lacks %s", cpu_lacks(each->arch));
    else if (each->driver > atoi(device.driver))
      text_printf(&failure.message, " by CUDA %d, and this driver runs only CUDA %s", each->driver, device.driver);
  }
  text_printf(&failure.message, "\nhelp: build again, with a target in -fnomp-aot that suits this device");
  return status;
}

int built_in_choose(const struct kernel *kernel, struct variant **variant, bool *is_enough) {
  struct built_in *own = for_device(kernel);
  if (!own)
    return report_other_device(kernel);
  const struct choice *best = NULL;
  const char *arch = own->arch;
  int64_t least = INT64_MAX;
  for (struct built_in *note = kernel->built_in; note; note = note->next) {
    size_t count = suits_device(note) && !strcmp(note->arch, arch) ? note->choice_count : 0;
    for (const struct choice *each = note->choices; least && each < note->choices + count; each++) {
      const int64_t *registers = each->tests.registers;
      evaluate(&each->tests, 0, kernel->inputs, NULL);
      if (registers[each->guard] && registers[each->misfit] < least) {
        own = note;
        best = each;
        least = registers[each->misfit];
      }
    }
  }
  if (!best)
    return fail(backend->failure, "kernel `%s` cannot run on %s", kernel->signature.name, own->target);
  if (*best->refusal)
    return fail_located(NOMP_LOOPY_CODEGEN_FAILURE, "%s", best->refusal);
  struct stored_plan *plan = &own->plans[best->plan];
  if (!plan->variant) {
    plan->variant = allocate(1, sizeof *plan->variant);
    plan->variant->is_built_in = true;
    say(INFORMATION, "nomp: `%s` has a built-in variant for %s, number %zu of %zu, with a misfit of %lld",
        kernel->signature.name, own->target, best->plan + 1, own->plan_count, (long long)least);
    variant_decode(plan->variant, (struct reader){plan->bytes, plan->bytes + plan->size, false});
  }
  *variant = plan->variant;
  /* A domain, script or tuning file that is there now may not be the one that the build saw. */
  bool reads_files = kernel->signature.annotated || settings.tuning_file;
  *is_enough = !reads_files && (!least || best->tests.registers[best->is_light]);
  return 0;
}

bool may_find_other_variants(void) { return can_compile() || (settings.frozen && !program_is_static()); }

bool can_compile(void) {
  static int answer = -1;
  if (answer < 0)
    answer = !program_is_static() && python_is_installed();
  return answer;
}

struct census {
  char *flag;
  bool has_any, has_wanted;
};

static void count_note(const char *title, struct reader note, void *state) {
  (void)note;
  struct census *census = state;
  census->has_any = true;
  census->has_wanted |= strstr(title, census->flag) != NULL;
}

bool may_have_kernels_for(const struct backend *wanted) {
  struct census census = {formatted("=%s:", wanted->name), false, false};
  each_note(count_note, &census);
  free(census.flag);
  return !census.has_any || census.has_wanted || can_compile();
}
