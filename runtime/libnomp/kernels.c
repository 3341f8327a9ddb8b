/* Find signatures and variants: in memory, else in the program, else in the cache, else from the worker.

   A kernel's variants for one device and one set of `jit` values are numbered from 0 in the cache. The
   search paths and the compiler are in each entry and not in its name, so that a cache can be used
   where they are absent. */
#include "kernels.h"

#include <inttypes.h>

#include "built_in.h"
#include "cache.h"
#include "progress.h"
#include "recovery.h"
#include "rows.h"
#include "sequences.h"
#include "settings.h"
#include "worker.h"

static struct kernel *table[4096];

static void begin_request(struct text *request, const struct kernel *kernel, const char *wanted) {
  text_printf(request, "{\"want\":\"%s\",\"cache\":", wanted);
  text_json(request, settings.cache_dir);
  text_printf(request, ",\"device\":");
  device_describe(request, &device);
  if (!kernel->site) {
    text_printf(request, ",\"function\":%s", kernel->function.data);
    return;
  }
  text_printf(request, ",\"kernel\":[");
  for (const char *const *piece = kernel->site->kernel; *piece; piece++) {
    text_json(request, *piece);
    text_printf(request, piece[1] ? "," : "");
  }
  text_printf(request, "]");
}

/* Without its signature, a kernel's name is known only from the last row of its serialised IR. */
static int name_unknown_kernel(const struct kernel *kernel) {
  static const char row[] = "[\"Kernel\",\"";
  if (!kernel->site)
    return fail(NOMP_CACHE_MISS, "the kernel %s", kernel->function.data);
  struct text whole = {0};
  for (const char *const *piece = kernel->site->kernel; *piece; piece++)
    text_append(&whole, *piece, strlen(*piece));
  const char *found = strstr(whole.data, row), *name = found ? found + strlen(row) : "";
  int status = fail(NOMP_CACHE_MISS, "kernel `%.*s`", (int)strcspn(name, "\""), name);
  text_free(&whole);
  return status;
}

static int report_frozen_miss(const struct kernel *kernel) {
  const char *name = kernel->signature.name;
  int status = name ? fail(NOMP_CACHE_MISS, "kernel `%s`, for this device and these values,", name)
                    : name_unknown_kernel(kernel);
  text_printf(&failure.message, " is not in the frozen cache %s\nhelp: %s", settings.cache_dir,
              cache_is_private() ? "fill the cache with a run like this one, without NOMP_CACHE_FROZEN"
                                 : "another user can write that cache, so it is not loaded");
  return status;
}

static int report_mismatch(void) {
  return fail(NOMP_PY_CALL_FAILURE, "libnomp and nomp's Python package do not match: install nomp again");
}

static int ask_worker(const struct kernel *kernel, const char *what, const struct text *request,
                      struct text *answer) {
  double start = now();
  int status = worker_ask(request, answer);
  trace_span(COMPILES, what, start, kernel->site ? kernel->site->file : "", kernel->line, 0);
  return status;
}

static int compile_signature(struct kernel *kernel, const char *name) {
  struct text *entry = &kernel->signature.entry, request = {0};
  if (settings.frozen)
    return report_frozen_miss(kernel);
  cache_lock(kernel->owner.hex);
  if (cache_read(name, &kernel->key, entry) == FOUND)
    return 0;
  progress_begin(NULL);
  begin_request(&request, kernel, "signature");
  text_printf(&request, ",\"settings\":");
  settings_describe(&request, true);
  text_printf(&request, "}");
  int status = ask_worker(kernel, "signature", &request, entry);
  text_free(&request);
  if (!status)
    cache_write(name, &kernel->key, entry);
  kernel->missed = !status;
  return status;
}

static int find_signature(struct kernel *kernel, struct reader *plan) {
  const struct built_in *built_in = kernel->built_in;
  if (built_in) {
    *plan = (struct reader){built_in->signature, built_in->signature + built_in->signature_size, false};
    return 0;
  }
  struct text *entry = &kernel->signature.entry;
  char *name = formatted("%s.signature", kernel->owner.hex);
  int status = cache_read(name, &kernel->key, entry) == FOUND ? 0 : compile_signature(kernel, name);
  free(name);
  progress_end();
  if (status)
    note_other_build(kernel);
  else
    *plan = entry_plan(entry);
  return status;
}

static int load_signature(struct kernel *kernel) {
  struct signature *signature = &kernel->signature;
  struct reader plan;
  kernel->owner = hash_of(kernel->key.data, kernel->key.size);
  built_in_find(kernel);
  TRY(find_signature(kernel, &plan));
  if (!signature_decode(signature, plan))
    return report_mismatch();
  kernel->inputs = allocate(LAUNCH_INPUTS + signature->count * INPUTS_PER_PARAMETER, sizeof *kernel->inputs);
  kernel->bindings = allocate(signature->count, sizeof *kernel->bindings);
  for (size_t k = 0; k < signature->count; k++) {
    kernel->bindings[k].value = allocate(signature->parameters[k].size, 1);
    kernel->bindings[k].stores = allocate(signature->parameters[k].store_count, sizeof(struct reach));
    kernel->has_rows |= signature->parameters[k].is_directory;
  }
  bool may_fuse = signature->is_sweep && kernel->site;
  for (const char *const *piece = may_fuse ? kernel->site->kernel : NULL; piece && *piece; piece++)
    text_append(&kernel->stored, *piece, strlen(*piece));
  if (kernel->site)
    clocks_note_site(kernel->site);
  kernel->record =
      profile_record(kernel->owner, signature->name, kernel->site ? kernel->site->file : "", kernel->line);
  return 0;
}

static void kernel_unload(struct kernel *kernel) {
  rows_forget(kernel);
  for (size_t k = 0; kernel->bindings && k < kernel->signature.count; k++) {
    struct binding *binding = &kernel->bindings[k];
    if (binding->constant_buffer)
      backend->release(binding->constant_buffer);
    if (binding->stand_in)
      backend->release(binding->stand_in);
    binding->constant_buffer = binding->stand_in = NULL;
    text_free(&binding->constant);
  }
  for (struct variant *variant = kernel->variants, *next; variant; variant = next) {
    next = variant->next;
    variant_free(variant);
  }
  built_in_unload(kernel);
  kernel->variants = kernel->variant = NULL;
  kernel->jit_values = 0;
}

void kernels_unload(void) {
  sequences_forget();
  for (size_t k = 0; k < COUNT(table); k++)
    for (struct kernel *kernel = table[k]; kernel; kernel = kernel->next)
      kernel_unload(kernel);
}

static void kernel_free(struct kernel *kernel) {
  kernel_unload(kernel);
  for (size_t k = 0; kernel->bindings && k < kernel->signature.count; k++) {
    free(kernel->bindings[k].value);
    free(kernel->bindings[k].stores);
    free(kernel->bindings[k].current);
  }
  signature_free(&kernel->signature);
  built_in_free(kernel);
  text_free(&kernel->function);
  text_free(&kernel->stored);
  text_free(&kernel->note_name);
  text_free(&kernel->key);
  free(kernel->bindings);
  free(kernel->inputs);
  free(kernel);
}

static int add_kernel(struct kernel *kernel, struct kernel **bucket) {
  int status = load_signature(kernel);
  if (status) {
    cache_unlock();
    kernel_free(kernel);
    return status;
  }
  kernel->next = *bucket;
  *bucket = kernel;
  return 0;
}

/* By digest, since a library that is unloaded leaves its sites' addresses to others. */
int kernel_at(const struct nomp_site *site, struct kernel **found) {
  struct kernel **bucket = &table[site->digest[0] % COUNT(table)], *kernel = *bucket;
  while (kernel && (kernel->line != site->line || memcmp(kernel->digest, site->digest, sizeof site->digest)))
    kernel = kernel->next;
  bool is_new = !kernel;
  *found = kernel = is_new ? allocate(1, sizeof *kernel) : kernel;
  kernel->site = site;
  if (!is_new)
    return 0;
  kernel->line = site->line;
  memcpy(kernel->digest, site->digest, sizeof site->digest);
  text_printf(&kernel->key, "%s ", NOMP_BUILD);
  text_hex(&kernel->key, site->digest, sizeof site->digest);
  for (size_t k = 0; k < COUNT(site->digest); k++)
    text_printf(&kernel->note_name, "%016llx", site->digest[k]);
  return add_kernel(kernel, bucket);
}

int kernel_from_function(const struct text *function, const char *note_name, struct kernel **found) {
  unsigned long slot = strtoul(hash_of(function->data, function->size).hex + 24, NULL, 16);
  struct kernel **bucket = &table[slot % COUNT(table)];
  for (*found = *bucket; *found; *found = (*found)->next)
    if ((*found)->function.data && !strcmp((*found)->function.data, function->data))
      return 0;
  struct kernel *kernel = *found = allocate(1, sizeof *kernel);
  text_append(&kernel->function, function->data, function->size);
  text_printf(&kernel->note_name, "%s", note_name);
  text_printf(&kernel->key, "%s %s", NOMP_BUILD, function->data);
  return add_kernel(kernel, bucket);
}

void kernel_end_lookup(struct kernel *kernel) {
  cache_unlock();
  progress_end();
  if (kernel->missed)
    profile_compiled();
  kernel->missed = false;
}

void kernels_free(void) {
  sequences_forget();
  for (size_t k = 0; k < COUNT(table); k++)
    for (struct kernel *kernel; (kernel = table[k]);) {
      table[k] = kernel->next;
      kernel_free(kernel);
    }
}

static bool guard_holds(const struct kernel *kernel, const struct variant *variant) {
  evaluate(&variant->guard, 0, kernel->inputs, NULL);
  return variant->guard.registers[variant->guard_register];
}

static bool has_same_jit(const struct kernel *kernel, const struct variant *variant) {
  size_t at = 0;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    if (parameter->jit && memcmp(variant->jit.data + at, kernel->bindings[k].value, parameter->size))
      return false;
    at += parameter->jit ? parameter->size : 0;
  }
  return true;
}

/* One search of the cache. `vacancy` is the number under which a new variant would go. `origin` is the
   search paths, the driver's major version, and from `compiler_at` on the compiler. */
struct search {
  struct kernel *kernel;
  struct text jit, key, paths, origin;
  size_t compiler_at;
  size_t vacancy;
};

static void begin_search(struct search *search) {
  const struct kernel *kernel = search->kernel;
  for (size_t k = 0; k < kernel->signature.count; k++)
    if (kernel->signature.parameters[k].jit)
      text_append(&search->jit, kernel->bindings[k].value, kernel->signature.parameters[k].size);
  struct device kind = device;
  if (backend->on_host) /* the code takes its thread count at launch */
    kind.compute_units = 0;
  kind.driver[0] = '\0';
  text_printf(&search->key, "%s %s %s", kernel->key.data, device.features, settings.check ? "checked " : "");
  struct device host;
  if (settings.check && !cpu_backend.describe(0, &host)) /* the checks are code for this CPU */
    text_printf(&search->key, "%s ", host.features);
  device_describe(&search->key, &kind);
  text_json(&search->key, kernel->signature.annotated ? settings.annotations_script : "");
  text_hex(&search->key, search->jit.data, search->jit.size);
  settings_describe(&search->paths, kernel->signature.annotated);
  text_printf(&search->origin, "%s %d\n", search->paths.data,
              backend == &cuda_backend ? atoi(device.driver) : 0);
  search->compiler_at = search->origin.size;
  name_compiler(&search->origin, backend->name);
}

static char *variant_name(const struct search *search, size_t number) {
  return formatted("%s.%s.%zu.variant", search->kernel->owner.hex,
                   hash_of(search->key.data, search->key.size).hex, number);
}

/* Takes the entry. Its plan is its origin, and then the variant. */
static struct variant *decode(struct text entry, const char **origin) {
  struct variant *variant = allocate(1, sizeof *variant);
  variant->entry = entry;
  struct reader reader = entry_plan(&entry);
  *origin = read_blob(&reader).at;
  if (settings.check)
    variant->replay_plan = read_blob(&reader);
  if (variant_decode(variant, reader))
    return variant;
  variant_free(variant);
  return NULL;
}

/* The first `compared` bytes of the entry's origin must be this run's. */
static struct variant *scan(struct search *search, size_t compared) {
  search->vacancy = SIZE_MAX;
  for (size_t number = 0;; number++) {
    char *name = variant_name(search, number);
    struct text entry = {0};
    enum lookup outcome = cache_read(name, &search->key, &entry);
    free(name);
    const char *origin;
    struct variant *variant = outcome == FOUND ? decode(entry, &origin) : NULL;
    if (variant && !strncmp(origin, search->origin.data, compared) && guard_holds(search->kernel, variant))
      return variant;
    if (variant)
      variant_free(variant);
    else
      search->vacancy = MIN(search->vacancy, number);
    if (outcome == ABSENT)
      return NULL;
  }
}

static bool may_fall_back(void) { return !settings.backend && !backend->on_host; }

static char *refusal_name(const struct search *search) {
  return formatted("%s.%s.refusal", search->kernel->owner.hex,
                   hash_of(search->key.data, search->key.size).hex);
}

/* A refusal says that this back end cannot compile the kernel. Its plan is its origin, and the cause. */
static int check_refusal(const struct search *search, const struct text *entry) {
  struct reader reader = entry_plan(entry);
  if (strcmp(read_blob(&reader).at, search->origin.data) && !settings.frozen)
    return 0;
  device_is_unfit = true;
  return fail(backend->failure, "%s", read_blob(&reader).at);
}

static int check_cached_refusal(const struct search *search) {
  char *name = refusal_name(search);
  struct text entry = {0};
  int status = cache_read(name, &search->key, &entry) == FOUND ? check_refusal(search, &entry) : 0;
  text_free(&entry);
  free(name);
  return status;
}

static int compile_variant(const struct search *search, struct variant **variant) {
  struct kernel *kernel = search->kernel;
  struct text request = {0}, entry = {0};
  say(INFORMATION, "nomp: compiling `%s`", kernel->signature.name);
  progress_begin(kernel->signature.name);
  begin_request(&request, kernel, "variant");
  text_printf(&request, ",\"settings\":%s,\"paths\":", search->paths.data);
  text_json(&request, search->origin.data);
  text_printf(&request, ",\"check\":%d,\"jit\":\"", settings.check);
  text_hex(&request, search->jit.data, search->jit.size);
  text_printf(&request, "\",\"inputs\":[");
  for (size_t k = 0; k < LAUNCH_INPUTS + kernel->signature.count * INPUTS_PER_PARAMETER; k++)
    text_printf(&request, "%s%" PRId64, k ? "," : "", kernel->inputs[k]);
  text_printf(&request, "]}");
  int status = ask_worker(kernel, kernel->signature.name, &request, &entry);
  text_free(&request);
  if (status && entry.size && may_fall_back()) {
    char *name = refusal_name(search);
    cache_write(name, &search->key, &entry);
    free(name);
    status = check_refusal(search, &entry);
  }
  if (status) {
    text_free(&entry);
    return status;
  }
  kernel->missed = true;
  const char *origin;
  if (!(*variant = decode(entry, &origin)) || !guard_holds(kernel, *variant))
    return report_mismatch();
  char *name = variant_name(search, search->vacancy);
  cache_write(name, &search->key, &entry);
  free(name);
  return 0;
}

static int find_variant(struct search *search, struct variant **variant) {
  /* Where the environment picks no compiler, any compiler's code will do. */
  size_t compared = search->origin.size + (search->origin.size > search->compiler_at);
  if ((*variant = scan(search, compared)))
    return 0;
  if (settings.frozen && (*variant = scan(search, 0)))
    return 0;
  if (may_fall_back())
    TRY(check_cached_refusal(search));
  if (settings.frozen)
    return report_frozen_miss(search->kernel);
  cache_lock(search->kernel->owner.hex);
  return (*variant = scan(search, compared)) ? 0 : compile_variant(search, variant);
}

static int load_code(const struct kernel *kernel, struct variant *variant) {
  if (variant->is_loaded || (!variant->step_count && !variant->code.size))
    return 0;
  variant->code.owner = variant->is_built_in ? NULL : kernel->owner.hex;
  void *module;
  TRY(runner_of(variant)->load(&variant->code, &module));
  variant->module = module;
  for (struct step *step = variant->steps; step < variant->steps + variant->step_count; step++)
    if (step->kind == STEP_RUN) {
      TRY(runner_of(variant)->function(module, step->function, &step->call.function));
      for (size_t k = 0; k < step->call.count; k++)
        variant->tests_subscripts |= step->operands[k].source == FROM_FAULT;
    }
  variant->is_loaded = true;
  return 0;
}

static int add_variant(struct kernel *kernel, struct variant **last, bool jit_is_new) {
  if (jit_is_new && kernel->jit_values == MAX_JIT_VALUES)
    return fail(NOMP_USER_INPUT_IS_INVALID,
                "kernel `%s` has been compiled for %d different `jit` values, which is the limit\nhelp: take "
                "the variable that keeps changing out of `jit`",
                kernel->signature.name, MAX_JIT_VALUES);
  struct search search = {.kernel = kernel};
  struct variant *variant = NULL;
  begin_search(&search);
  int status = find_variant(&search, &variant);
  if (!status && !(status = load_code(kernel, variant))) {
    variant->jit = search.jit;
    kernel->jit_values += jit_is_new;
    kernel->variant = *last = variant;
  } else {
    if (variant)
      variant_free(variant);
    text_free(&search.jit);
  }
  text_free(&search.key);
  text_free(&search.paths);
  text_free(&search.origin);
  return status;
}

/* A built-in variant saves compiling where it is good enough, and stands in where compiling fails. */
static int choose_built_in(struct kernel *kernel, struct variant **last, bool jit_is_new) {
  struct variant *variant;
  bool is_enough, may_compile = may_find_other_variants();
  int status = built_in_choose(kernel, &variant, &is_enough);
  if (status && may_compile) {
    char *reason = formatted("%s", failure.message.data);
    if ((status = add_variant(kernel, last, jit_is_new)) && !failure.located)
      status = fail(status, "%s\nnote: it cannot be compiled now either: %s", reason, failure.message.data);
    free(reason);
    device_is_unfit |= status && !failure.located && may_fall_back();
    return status;
  }
  device_is_unfit = status && may_fall_back();
  TRY(status);
  if (!is_enough && may_compile && !kernel->failed_to_compile) {
    if (!add_variant(kernel, last, jit_is_new))
      return 0;
    say(INFORMATION, "nomp: keeping to the built-in variants of `%s`: %s", kernel->signature.name,
        failure.message.data);
    kernel->failed_to_compile = true;
    device_is_unfit = false;
  }
  TRY(load_code(kernel, variant));
  kernel->variant = variant;
  return 0;
}

int kernel_choose_variant(struct kernel *kernel) {
  bool jit_is_new = true;
  struct variant **last = &kernel->variants;
  for (; *last; last = &(*last)->next)
    if (has_same_jit(kernel, *last)) {
      jit_is_new = false;
      if (guard_holds(kernel, *last)) {
        kernel->variant = *last;
        return 0;
      }
    }
  return (kernel->built_in ? choose_built_in : add_variant)(kernel, last, jit_is_new);
}
