#include "settings.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "python.h"

struct settings settings = {.verbose = WARNINGS};

#define AT(member) offsetof(struct settings, member)
static const struct option {
  const char *flag, *variable;
  enum { NUMBER, WORD, PATH } kind;
  size_t offset;
} options[] = {
    {"--nomp-verbose", "NOMP_VERBOSE", NUMBER, AT(verbose)},
    {"--nomp-backend", "NOMP_BACKEND", WORD, AT(backend)},
    {"--nomp-platform", "NOMP_PLATFORM", NUMBER, AT(platform)},
    {"--nomp-device", "NOMP_DEVICE", NUMBER, AT(device)},
    {"--nomp-profile", "NOMP_PROFILE", NUMBER, AT(profile)},
    {"--nomp-install-dir", "NOMP_INSTALL_DIR", PATH, AT(install_dir)},
    {"--nomp-scripts-dir", "NOMP_SCRIPTS_DIR", PATH, AT(scripts_dir)},
    {"--nomp-annotations-script", "NOMP_ANNOTATIONS_SCRIPT", WORD, AT(annotations_script)},
    {"--nomp-check", "NOMP_CHECK", NUMBER, AT(check)},
    {NULL, "NOMP_DOMAIN_PATH", WORD, AT(domain_path)},
    {NULL, "NOMP_CAPTURE_DIR", PATH, AT(capture_dir)},
    {NULL, "NOMP_TUNING", PATH, AT(tuning_file)},
    {NULL, "NOMP_PROFILE_JSON", PATH, AT(profile_json)},
    {NULL, "NOMP_TRACE", PATH, AT(trace)},
    {NULL, "NOMP_CACHE_DIR", PATH, AT(cache_dir)},
    {NULL, "NOMP_CACHE_FROZEN", NUMBER, AT(frozen)},
    {NULL, "NOMP_FUSE", NUMBER, AT(fuse)},
};

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static char *absolute(const struct settings *from, const char *path) {
  return *path == '/' ? formatted("%s", path) : formatted("%s/%s", from->directory, path);
}

static void *member(struct settings *of, const struct option *option) { return (char *)of + option->offset; }

static void set_text(struct settings *into, const struct option *option, const char *value) {
  *(char **)member(into, option) = option->kind == PATH ? absolute(into, value) : formatted("%s", value);
}

/* Returns NULL, or a complaint to free. */
static char *parse_number(const char *source, const char *value, int *number) {
  char *end;
  long parsed = strtol(value, &end, 10);
  if (!isdigit((unsigned char)*value) || *end || parsed > INT_MAX)
    return formatted("%s must be a whole number, 0 or more, but is `%s`", source, value);
  *number = (int)parsed;
  return NULL;
}

char *nomp_read_number(const char *name, int *number) {
  return variable(name) ? parse_number(name, variable(name), number) : NULL;
}

static int set_option(const struct option *option, const char *source, const char *value) {
  if (option->kind != NUMBER) {
    set_text(&settings, option, value);
    return 0;
  }
  char *complaint = parse_number(source, value, member(&settings, option));
  int status = complaint ? fail(NOMP_USER_INPUT_IS_INVALID, "%s", complaint) : 0;
  free(complaint);
  return status;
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

/* Kernels and Python's modules load OpenMP privately, where RTLD_DEFAULT does not look. */
static void *openmp_function(const char *name) {
  static const char *const runtimes[] = {"libgomp.so.1", "libomp.so.5", "libomp.so"};
  void *function = dlsym(RTLD_DEFAULT, name);
  bool may_bind = variable("OMP_PROC_BIND") || variable("OMP_PLACES") || variable("GOMP_CPU_AFFINITY");
  for (size_t k = 0; may_bind && !function && k < COUNT(runtimes); k++) {
    void *runtime = dlopen(runtimes[k], RTLD_LAZY | RTLD_NOLOAD);
    function = runtime ? dlsym(runtime, name) : NULL;
  }
  return function;
}

int nomp_count_threads(void) {
  int asked = FIRST_NUMBER(0, "OMP_NUM_THREADS");
  if (asked)
    return asked;
  int online = (int)sysconf(_SC_NPROCESSORS_ONLN), allowed = online;
  cpu_set_t mask;
  /* An OpenMP runtime in the program may already have bound this thread to a single core. */
  int (*openmp_processors)(void) = (int (*)(void))openmp_function("omp_get_num_procs");
  if (openmp_processors)
    allowed = openmp_processors();
  else if (sched_getaffinity(0, sizeof mask, &mask) == 0)
    allowed = CPU_COUNT(&mask);
  int neighbours = FIRST_NUMBER(1, "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE",
                                "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE");
  return MAX(MIN(allowed, online / MAX(neighbours, 1)), 1);
}

/* Slurm comes last: the other launchers also run inside its jobs, and inherit its variables. */
int nomp_local_rank(void) {
  return FIRST_NUMBER(0, "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                      "PALS_LOCAL_RANKID", "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID");
}

/* profile.json becomes profile.3.json on rank 3. */
static void name_by_rank(char **setting) {
  /* PALS does not say how many ranks there are. */
  int ranks = FIRST_NUMBER(0, "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE");
  if (!ranks)
    ranks = variable("PALS_RANKID") ? INT_MAX : FIRST_NUMBER(1, "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS");
  char *path = *setting;
  if (!path || ranks < 2)
    return;
  const char *dot = strrchr(strrchr(path, '/'), '.'), *suffix = dot ? dot : "";
  int rank = FIRST_NUMBER(0, "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID",
                          "FLUX_TASK_RANK", "SLURM_PROCID");
  *setting = formatted("%.*s.%d%s", (int)(strlen(path) - strlen(suffix)), path, rank, suffix);
  free(path);
}

/* Whether the folder can be written, or made inside its parent. */
static bool is_writable(const char *folder) {
  char *inside = formatted("%s/.", folder),
       *parent = formatted("%.*s/.", (int)(strrchr(folder, '/') - folder), folder);
  bool writable = !access(inside, W_OK) || (errno == ENOENT && !access(parent, W_OK));
  free(inside);
  free(parent);
  return writable;
}

/* The user's folder of caches, to free. It is empty if there is none. */
static char *user_caches(void) {
  const char *caches = variable("XDG_CACHE_HOME"), *home = variable("HOME");
  if (caches && *caches == '/')
    return formatted("%s", caches);
  return home && *home == '/' ? formatted("%s/.cache", home) : formatted("%s", "");
}

static char *temporary_cache(void) { return formatted("/tmp/nomp-%u", geteuid()); }

/* A cache that is already there is used even if it is read-only. */
static char *default_cache_dir(void) {
  char *caches = user_caches(), *folder = formatted("%s/nomp", caches);
  if (!*caches || (access(folder, X_OK) && !is_writable(caches))) {
    free(folder);
    folder = temporary_cache();
  }
  free(caches);
  return folder;
}

static bool make_private_folder(const char *folder) {
  struct stat status;
  mkdir(folder, 0700);
  return !lstat(folder, &status) && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

char *nomp_spare_cache_folder(void) {
  char *caches = user_caches(), *folder = temporary_cache();
  if ((*caches && is_writable(caches)) || !make_private_folder(folder)) {
    free(folder);
    folder = NULL;
  }
  free(caches);
  return folder;
}

void provide_pocl_cache(void) {
  char *folder = nomp_spare_cache_folder();
  if (!folder)
    return;
  char *inside = formatted("%s/pocl", folder);
  setenv("POCL_CACHE_DIR", inside, 0);
  free(folder);
  free(inside);
}

static struct settings unset(void) {
  char *directory = getcwd(NULL, 0);
  if (!directory) /* it was deleted */
    directory = formatted("/");
  return (struct settings){.platform = -1, .device = -1, .verbose = WARNINGS, .fuse = 1, .directory = directory};
}

static void set_default_paths(struct settings *into) {
  if (!into->cache_dir)
    into->cache_dir = default_cache_dir();
  /* Left unset where there is none, so that runs from different folders share their kernels. */
  if (!into->tuning_file && access("nomp-tuning.json", F_OK) == 0)
    into->tuning_file = absolute(into, "nomp-tuning.json");
}

int settings_read(int argc, const char *const *argv) {
  settings_free();
  settings = unset();
  TRY(read_options(argc, argv));
  settings.threads = nomp_count_threads();
  settings.local_rank = nomp_local_rank();
  name_by_rank(&settings.profile_json);
  name_by_rank(&settings.trace);
  set_default_paths(&settings);
  return 0;
}

static void free_texts(struct settings *of) {
  for (const struct option *option = options; option < options + COUNT(options); option++)
    if (option->kind != NUMBER) {
      char **text = member(of, option);
      free(*text);
      *text = NULL;
    }
  free(of->directory);
  of->directory = NULL;
}

void settings_free(void) { free_texts(&settings); }

static void list_path(struct text *json, char *path) {
  if (json->data[json->size - 1] != '[')
    text_printf(json, ",");
  text_json(json, path);
  free(path);
}

static void describe(const struct settings *from, struct text *json, bool annotated) {
  text_printf(json, "{\"domain_path\":[");
  char *folders = formatted("%s", from->domain_path ? from->domain_path : ""), *rest;
  for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
    list_path(json, absolute(from, folder));
  free(folders);
  text_printf(json, "],\"script_path\":[");
  if (annotated)
    list_path(json, absolute(from, from->directory));
  if (annotated && from->install_dir)
    list_path(json, formatted("%s/python", from->install_dir));
  if (annotated && from->scripts_dir)
    list_path(json, absolute(from, from->scripts_dir));
  text_printf(json, "],\"annotations_script\":");
  text_json(json, annotated ? from->annotations_script : "");
  text_printf(json, ",\"tuning_file\":");
  text_json(json, from->tuning_file);
  text_printf(json, "}");
}

void settings_describe(struct text *json, bool annotated) { describe(&settings, json, annotated); }

/* The environment's paths and words, read apart from any session's. */
static struct settings texts_of_environment(void) {
  struct settings texts = unset();
  for (const struct option *option = options; option < options + COUNT(options); option++)
    if (option->kind != NUMBER && variable(option->variable))
      set_text(&texts, option, variable(option->variable));
  set_default_paths(&texts);
  return texts;
}

char *nomp_describe_settings(bool annotated) {
  struct settings texts = texts_of_environment();
  struct text json = {0};
  describe(&texts, &json, annotated);
  free_texts(&texts);
  return json.data;
}

char *nomp_cache_folder(void) {
  struct settings texts = texts_of_environment();
  char *folder = formatted("%s", texts.cache_dir);
  free_texts(&texts);
  return folder;
}
