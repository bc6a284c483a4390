/* libgomp keeps a pool of workers for each thread that has run a parallel region. A forked child
 * inherits the pool without the workers, and its next region waits for them for ever.
 *
 * So the forking thread dismisses its workers first, and each process starts new ones when it needs
 * them. Where that cannot be done, the child's regions run on one thread, which leaves the pool
 * alone. LLVM's and Intel's runtimes see to all this themselves. */
#include "runtime/os/openmp.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "runtime/base/error.h"
#include "runtime/os/lock.h"

enum { PAUSE_SOFT = 1 }; /* omp_pause_soft */
enum { MOST_VISITS = 256 };

typedef struct runtime {
    void (*set_max_active_levels)(int levels);
    int (*pause_resource_all)(int kind); /* NULL before gcc 9 */
    bool keeps_workers; /* they may hold threadprivate variables, or be lost already; atomic */
    struct runtime *next;
} runtime;

/* It only grows, under dlc_lock. Wheels bring copies of libgomp under names of their own. Atomic.
 */
static runtime *runtimes;

/* These describe the forking thread, whose variables become those of the child's first thread. */
static _Thread_local bool has_lost_workers; /* or may have; dismissing them would hang too */
static _Thread_local bool leaves_workers;   /* behind, in the fork that is under way */
static _Thread_local bool may_have_workers;

/* True until the process starts a thread. glibc has it from 2.32. */
extern char never_had_threads __asm__("__libc_single_threaded") __attribute__((weak));

/* The runtimes that no kernel linked at the time of the fork, such as torch's, were left alone. */
static bool has_inherited_others;

static runtime *first_runtime(void) { return __atomic_load_n(&runtimes, __ATOMIC_ACQUIRE); }

static bool is_copy(const struct link_map *image) {
    return image->l_name && strstr(image->l_name, "/libgomp");
}

/* Only for a process with one thread. dl_iterate_phdr takes a lock that a lost thread may hold. */
static size_t count_copies(void) {
    size_t count = 0;
    for (const struct link_map *image = _r_debug.r_map; image; image = image->l_next)
        count += is_copy(image);
    return count;
}

static const char *strings_of(const struct link_map *image) {
    const Elf64_Dyn *entry = image->l_ld;
    while (entry->d_tag != DT_STRTAB) entry++;
    /* The dynamic linker relocates the entry unless it is read-only. */
    uintptr_t address = entry->d_un.d_ptr;
    return (const char *)(address < image->l_addr ? image->l_addr + address : address);
}

/* torch has no threadprivate variables, and its workers set up their thread-local ones anew. */
static int links_with_thread_locals(struct dl_phdr_info *object, size_t size, void *name) {
    (void)size;
    if (!object->dlpi_tls_modid || strstr(object->dlpi_name, "/libtorch")) return false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
        struct link_map image = {.l_addr = object->dlpi_addr,
                                 .l_ld =
                                     (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr)};
        for (const Elf64_Dyn *entry = image.l_ld; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_NEEDED && !strcmp(strings_of(&image) + entry->d_un.d_val, name))
                return true;
        }
    }
    return false;
}

/* Whether the workers may hold variables of any library that uses the runtime, whoever loaded it.
 */
static bool serves_thread_locals(const runtime *gomp) {
    Dl_info found;
    if (!dladdr((void *)gomp->set_max_active_levels, &found)) return true;
    return dl_iterate_phdr(links_with_thread_locals, basename(found.dli_fname));
}

static bool dismiss_workers(const runtime *gomp) {
    return !has_lost_workers && !__atomic_load_n(&gomp->keeps_workers, __ATOMIC_RELAXED) &&
           !serves_thread_locals(gomp) && gomp->pause_resource_all &&
           gomp->pause_resource_all(PAUSE_SOFT) == 0;
}

static void before_fork(void) {
    may_have_workers = !&never_had_threads || !never_had_threads;
    leaves_workers = has_lost_workers;
    for (const runtime *gomp = first_runtime(); gomp && may_have_workers; gomp = gomp->next)
        leaves_workers |= !dismiss_workers(gomp);
}

static void in_child(void) {
    size_t adopted = 0;
    for (const runtime *gomp = first_runtime(); gomp; gomp = gomp->next, adopted++) {
        if (leaves_workers) gomp->set_max_active_levels(0);
    }
    has_lost_workers = leaves_workers;
    if (may_have_workers) has_inherited_others = count_copies() > adopted;
}

__attribute__((constructor)) static void guard_fork(void) {
    pthread_atfork(before_fork, NULL, in_child);
}

static bool reaches_gomp(void *scope) {
    return dlsym(scope, "GOMP_parallel") && !dlsym(scope, "__kmpc_fork_call");
}

/* Of the object and the libraries through which it reaches the runtime. True if in doubt, as when
 * those link each other in a circle and use up the visits. serves_thread_locals cannot stand in
 * for it, as that sees only the libraries that name the copy themselves. */
static bool may_have_thread_locals(void *object, int *visits_left) {
    if (!reaches_gomp(object)) return false;
    struct link_map *image = NULL;
    size_t module = 0;
    if (--*visits_left < 0 || dlinfo(object, RTLD_DI_LINKMAP, (void *)&image) != 0) return true;
    if (is_copy(image)) return false;
    bool found = dlinfo(object, RTLD_DI_TLS_MODID, &module) != 0 || module;
    for (const Elf64_Dyn *entry = image->l_ld; !found && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED) continue;
        void *needed = dlopen(strings_of(image) + entry->d_un.d_val, RTLD_LAZY | RTLD_NOLOAD);
        found = !needed || may_have_thread_locals(needed, visits_left);
        if (needed) dlclose(needed);
    }
    return found;
}

static dlc_status adopt(dlc_ctx *ctx, void *scope, bool has_thread_locals) {
    runtime found = {(void (*)(int))dlsym(scope, "omp_set_max_active_levels"),
                     (int (*)(int))dlsym(scope, "omp_pause_resource_all"), false, NULL};
    if (!found.set_max_active_levels) return DLC_OK;
    dlc_lock();
    runtime *gomp = runtimes;
    while (gomp && gomp->set_max_active_levels != found.set_max_active_levels) gomp = gomp->next;
    bool is_new = !gomp;
    if (is_new) gomp = malloc(sizeof *gomp);
    if (is_new && gomp) {
        found.next = runtimes;
        *gomp = found;
        __atomic_store_n(&runtimes, gomp, __ATOMIC_RELEASE);
    }
    dlc_unlock();
    if (!gomp) return dlc_no_memory(ctx);
    bool is_inherited = is_new && has_inherited_others;
    if (is_inherited) gomp->set_max_active_levels(0);
    if (is_inherited || has_thread_locals)
        __atomic_store_n(&gomp->keeps_workers, true, __ATOMIC_RELAXED);
    return DLC_OK;
}

dlc_status dlc_openmp_adopt(dlc_ctx *ctx, void *object) {
    if (!reaches_gomp(object)) return DLC_OK;
    int visits_left = MOST_VISITS;
    bool has_thread_locals = may_have_thread_locals(object, &visits_left);
    /* A copy that was loaded with RTLD_GLOBAL gets the object's calls, whichever one it links. */
    if (reaches_gomp(RTLD_DEFAULT)) DLC_TRY(adopt(ctx, RTLD_DEFAULT, has_thread_locals));
    return adopt(ctx, object, has_thread_locals);
}
