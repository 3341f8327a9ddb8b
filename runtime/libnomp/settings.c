#include "settings.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <unistd.h>

struct settings settings = {.verbose = WARNINGS};

static const struct option {
  const char *flag, *variable;
  enum { NUMBER, WORD, PATH } kind;
  void *target;
} options[] = {
    {"--nomp-verbose", "NOMP_VERBOSE", NUMBER, &settings.verbose},
    {"--nomp-backend", "NOMP_BACKEND", WORD, &settings.backend},
    {"--nomp-platform", "NOMP_PLATFORM", NUMBER, &settings.platform},
    {"--nomp-device", "NOMP_DEVICE", NUMBER, &settings.device},
    {"--nomp-profile", "NOMP_PROFILE", NUMBER, &settings.profile},
    {"--nomp-install-dir", "NOMP_INSTALL_DIR", PATH, &settings.install_dir},
    {"--nomp-scripts-dir", "NOMP_SCRIPTS_DIR", PATH, &settings.scripts_dir},
    {"--nomp-annotations-script", "NOMP_ANNOTATIONS_SCRIPT", WORD, &settings.annotations_script},
    {"--nomp-check", "NOMP_CHECK", NUMBER, &settings.check},
    {NULL, "NOMP_DOMAIN_PATH", WORD, &settings.domain_path},
    {NULL, "NOMP_CAPTURE_DIR", PATH, &settings.capture_dir},
    {NULL, "NOMP_TUNING", PATH, &settings.tuning_file},
    {NULL, "NOMP_PROFILE_JSON", PATH, &settings.profile_json},
    {NULL, "NOMP_CACHE_DIR", PATH, &settings.cache_dir},
    {NULL, "NOMP_CACHE_FROZEN", NUMBER, &settings.frozen},
};

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static char *absolute(const char *path) {
  return *path == '/' ? formatted("%s", path) : formatted("%s/%s", settings.directory, path);
}

static int set_option(const struct option *option, const char *source, const char *value) {
  if (option->kind != NUMBER) {
    *(char **)option->target = option->kind == PATH ? absolute(value) : formatted("%s", value);
    return 0;
  }
  char *end;
  long number = strtol(value, &end, 10);
  if (!isdigit((unsigned char)*value) || *end || number > INT_MAX)
    return fail(NOMP_USER_INPUT_IS_INVALID, "%s must be a whole number, 0 or more, but is `%s`", source,
                value);
  *(int *)option->target = (int)number;
  return 0;
}

static int read_options(int argc, const char *const *argv) {
  const char *given[COUNT(options)] = {0}, *unknown = NULL;
  for (int at = 0; argv && argc > 1 && at < argc; at++) {
    const char *word = argv[at];
    if (!word || strncmp(word, "--nomp", 6))
      continue;
    size_t length = strcspn(word, "="), k = 0;
    while (k < COUNT(options) &&
           !(options[k].flag && strlen(options[k].flag) == length && !strncmp(word, options[k].flag, length)))
      k++;
    const char *value = word[length] ? word + length + 1 : ++at < argc ? argv[at] : NULL;
    if (k == COUNT(options))
      unknown = word;
    else if (!(given[k] = value))
      return fail(NOMP_USER_INPUT_IS_INVALID, "%s needs a value after it", word);
  }
  for (size_t k = 0; k < COUNT(options); k++) {
    const char *value = variable(options[k].variable);
    if (value)
      TRY(set_option(&options[k], options[k].variable, value));
    else if (given[k])
      TRY(set_option(&options[k], options[k].flag, given[k]));
  }
  if (unknown)
    say(WARNINGS, "nomp: warning: ignoring the unknown flag %s", unknown);
  return 0;
}

/* The first of these variables that is set, as a number. */
static int first_number(const char *const *names, int otherwise) {
  for (; *names; names++)
    if (variable(*names))
      return MAX(atoi(variable(*names)), 0);
  return otherwise;
}
#define FIRST_NUMBER(otherwise, ...) first_number((const char *const[]){__VA_ARGS__, NULL}, otherwise)

static int count_threads(void) {
  int asked = FIRST_NUMBER(0, "OMP_NUM_THREADS");
  if (asked)
    return asked;
  int online = (int)sysconf(_SC_NPROCESSORS_ONLN), allowed = online;
  cpu_set_t mask;
  /* An OpenMP runtime in the program may already have bound this thread to a single core. */
  int (*openmp_processors)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_num_procs");
  if (openmp_processors)
    allowed = openmp_processors();
  else if (sched_getaffinity(0, sizeof mask, &mask) == 0)
    allowed = CPU_COUNT(&mask);
  int neighbours = FIRST_NUMBER(1, "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
  return MAX(MIN(allowed, online / MAX(neighbours, 1)), 1);
}

/* profile.json becomes profile.3.json on rank 3. */
static void name_profile_by_rank(void) {
  int ranks = FIRST_NUMBER(1, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
  char *path = settings.profile_json;
  if (!path || ranks < 2)
    return;
  const char *dot = strrchr(strrchr(path, '/'), '.'), *suffix = dot ? dot : "";
  int rank = FIRST_NUMBER(0, "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID");
  settings.profile_json = formatted("%.*s.%d%s", (int)(strlen(path) - strlen(suffix)), path, rank, suffix);
  free(path);
}

static char *default_cache_dir(void) {
  const char *caches = variable("XDG_CACHE_HOME"), *home = variable("HOME");
  if (caches && *caches == '/')
    return formatted("%s/nomp", caches);
  return home && *home == '/' ? formatted("%s/.cache/nomp", home) : formatted("/tmp/nomp-%u", geteuid());
}

int settings_read(int argc, const char *const *argv) {
  settings_free();
  settings = (struct settings){.platform = -1, .device = -1, .verbose = WARNINGS};
  settings.directory = getcwd(NULL, 0);
  if (!settings.directory) /* it was deleted */
    settings.directory = formatted("/");
  TRY(read_options(argc, argv));
  settings.threads = count_threads();
  settings.local_rank = FIRST_NUMBER(0, "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID");
  name_profile_by_rank();
  if (!settings.cache_dir)
    settings.cache_dir = default_cache_dir();
  /* Left unset where there is none, so that runs from different folders share their kernels. */
  if (!settings.tuning_file && access("nomp-tuning.json", F_OK) == 0)
    settings.tuning_file = absolute("nomp-tuning.json");
  return 0;
}

void settings_free(void) {
  for (size_t k = 0; k < COUNT(options); k++)
    if (options[k].kind != NUMBER) {
      free(*(char **)options[k].target);
      *(char **)options[k].target = NULL;
    }
  free(settings.directory);
  settings.directory = NULL;
}

static void list_path(struct text *json, char *path) {
  if (json->data[json->size - 1] != '[')
    text_printf(json, ",");
  text_json(json, path);
  free(path);
}

void settings_describe(struct text *json, bool annotated) {
  text_printf(json, "{\"domain_path\":[");
  char *folders = formatted("%s", settings.domain_path ? settings.domain_path : ""), *rest;
  for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
    list_path(json, absolute(folder));
  free(folders);
  text_printf(json, "],\"script_path\":[");
  if (annotated)
    list_path(json, absolute(settings.directory));
  if (annotated && settings.install_dir)
    list_path(json, formatted("%s/python", settings.install_dir));
  if (annotated && settings.scripts_dir)
    list_path(json, absolute(settings.scripts_dir));
  text_printf(json, "],\"annotations_script\":");
  text_json(json, annotated ? settings.annotations_script : "");
  text_printf(json, ",\"tuning_file\":");
  text_json(json, settings.tuning_file);
  text_printf(json, "}");
}
