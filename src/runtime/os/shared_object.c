#include "runtime/os/shared_object.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/name_map.h"
#include "runtime/os/lock.h"
#include "runtime/os/openmp.h"

typedef struct range {
    uint64_t begin;
    uint64_t size;
} range;

/* Of a file's segments, relative to where it is loaded. Empty where it is not known. */
typedef struct layout {
    range image;
    range code; /* the last that is executable */
} layout;

typedef struct loaded_file {
    struct stat identity;
    layout layout;
    void *object;
} loaded_file;

/* Each leads to a loaded_file, and is guarded by dlc_lock. A mapped file keeps its inode, so no
 * other file can take that number. */
static dlc_name_map by_inode;
static dlc_name_map by_path;
static dlc_pointer_map by_object;

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool same_contents(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static const loaded_file *find_loaded(const struct stat *identity) {
    const uint64_t inode[] = {identity->st_dev, identity->st_ino};
    dlc_lock();
    const loaded_file *file = dlc_name_map_get(&by_inode, inode, sizeof inode);
    dlc_unlock();
    return file;
}

static void add_segment(layout *found, const Elf64_Phdr *segment) {
    if (segment->p_type != PT_LOAD) return;
    /* They come in the order of their addresses. */
    if (!found->image.size) found->image.begin = segment->p_vaddr;
    found->image.size = segment->p_vaddr + segment->p_memsz - found->image.begin;
    if (segment->p_flags & PF_X) found->code = (range){segment->p_vaddr, segment->p_memsz};
}

/* The dynamic linker maps a truncated file and then dies of SIGBUS. */
static const char *find_damage(int descriptor, const struct stat *identity, layout *found) {
    Elf64_Ehdr header;
    if (!S_ISREG(identity->st_mode) ||
        pread(descriptor, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
        return "it is not a shared library";
    }
    if (header.e_ident[EI_CLASS] != ELFCLASS64) return "it is not a 64-bit library";
    extern const Elf64_Ehdr own_header __asm__("__ehdr_start")
        __attribute__((visibility("hidden")));
    if (header.e_machine != own_header.e_machine) return "it is built for another kind of CPU";
    uint64_t size = (uint64_t)identity->st_size;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(descriptor, &segment, sizeof segment, offset) != sizeof segment ||
            segment.p_offset > size || segment.p_filesz > size - segment.p_offset) {
            return "the file is truncated";
        }
        add_segment(found, &segment);
    }
    return NULL;
}

static bool read_at(int descriptor, void *into, size_t size, uint64_t offset) {
    return pread(descriptor, into, size, (off_t)offset) == (ssize_t)size;
}

/* g++ marks inline variables and templates' statics so that a process has one of each, the first
 * that was loaded. Those of the standard library are the same in every version of a file. */
static bool has_unique_symbols(int descriptor) {
    Elf64_Ehdr header;
    Elf64_Shdr table = {0};
    Elf64_Shdr names;
    if (!read_at(descriptor, &header, sizeof header, 0)) return false;
    for (unsigned i = 0; i < header.e_shnum && table.sh_type != SHT_DYNSYM; i++) {
        if (!read_at(descriptor, &table, sizeof table, header.e_shoff + i * sizeof table))
            return false;
    }
    if (table.sh_type != SHT_DYNSYM ||
        !read_at(descriptor, &names, sizeof names, header.e_shoff + table.sh_link * sizeof names))
        return false;
    for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        char name[9] = "";
        if (!read_at(descriptor, &symbol, sizeof symbol, table.sh_offset + at)) return false;
        if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE) continue;
        (void)read_at(descriptor, name, sizeof name - 1, names.sh_offset + symbol.st_name);
        if (name[strspn(name, "_ZNKGV")] != 'S') return true;
    }
    return false;
}

static dlc_status inspect(dlc_ctx *ctx, const char *path, bool replaces, loaded_file *file) {
    struct stat *identity = &file->identity;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool readable = descriptor >= 0 && fstat(descriptor, identity) == 0;
    const char *damage =
        readable ? find_damage(descriptor, identity, &file->layout) : strerror(errno);
    if (readable && !damage && replaces && !find_loaded(identity) &&
        has_unique_symbols(descriptor)) {
        damage = "it replaces a file that this process has loaded, and its C++ inline variables "
                 "would keep their old values, as it was built without -fno-gnu-unique; load it in "
                 "a new process";
    }
    if (descriptor >= 0) close(descriptor);
    return readable && !damage ? DLC_OK : dlc_refuse(ctx, "LoadError", "%s", damage);
}

static dlc_status link_in(dlc_ctx *ctx, const char *path, void **object) {
    *object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *object ? DLC_OK : dlc_refuse(ctx, "LoadError", "%s", dlerror());
}

/* The dynamic linker answers a name that it has seen with the old code, whatever the file now
 * holds. So each load gets a spelling of its own, with a serial number written in "./" and "/".
 * The directory stays the same, for $ORIGIN's sake, and the linker still knows a file by inode. */
static dlc_status link_in_afresh(dlc_ctx *ctx, const char *path, void **object) {
    static uint64_t serial;
    char spelling[PATH_MAX + 132];
    const char *name = strrchr(path, '/') + 1;
    if (strlen(path) >= PATH_MAX) return dlc_refuse(ctx, "LoadError", "the path is too long");
    if (strstr(path, "$ORIGIN") || strstr(path, "$LIB") || strstr(path, "$PLATFORM") ||
        strstr(path, "${")) {
        return dlc_refuse(ctx, "LoadError",
                          "the dynamic linker would expand the $ in its path; move the file");
    }
    char *end = mempcpy(spelling, path, (size_t)(name - path));
    for (uint64_t n = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED); n; n >>= 1) {
        end = stpcpy(end, n & 1 ? "./" : "/");
    }
    memcpy(end, name, strlen(name) + 1);
    return link_in(ctx, spelling, object);
}

static dlc_status remember(dlc_ctx *ctx, const loaded_file *file, const char *path) {
    const uint64_t inode[] = {file->identity.st_dev, file->identity.st_ino};
    dlc_lock();
    void **of_path = dlc_name_map_place(&by_path, path, strlen(path));
    void **of_inode = of_path ? dlc_name_map_place(&by_inode, inode, sizeof inode) : NULL;
    if (of_inode && !*of_inode) {
        *of_inode = malloc(sizeof *file);
        if (*of_inode) memcpy(*of_inode, file, sizeof *file);
    }
    if (of_inode && *of_inode) *of_path = *of_inode;
    bool stored = of_inode && *of_inode && dlc_pointer_map_set(&by_object, file->object, *of_inode);
    dlc_unlock();
    return stored ? DLC_OK : dlc_no_memory(ctx);
}

static bool was_loaded(const char *path) {
    dlc_lock();
    bool found = dlc_name_map_get(&by_path, path, strlen(path)) != NULL;
    dlc_unlock();
    return found;
}

/* `linked` is the object that the dynamic linker has for this path already, if it is known to. */
static dlc_status open_file(dlc_ctx *ctx, const char *path, void *linked, void **object) {
    loaded_file file = {.object = linked};
    bool replaces = was_loaded(path);
    DLC_TRY(inspect(ctx, path, replaces, &file));
    const loaded_file *known = find_loaded(&file.identity);
    if (known) {
        *object = known->object;
        if (same_contents(&known->identity, &file.identity)) return DLC_OK;
        return dlc_refuse(ctx, "LoadError",
                          "the file was changed in place while this process had it loaded; "
                          "replace it by a new file, or restart");
    }
    if (linked && !replaces) {
        /* Whoever linked it may have found an earlier file there. */
        file.layout.image.size = file.layout.code.size = 0;
    } else {
        DLC_TRY(link_in_afresh(ctx, path, &file.object));
    }
    *object = file.object;
    DLC_TRY(dlc_openmp_adopt(ctx, file.object));
    /* If the file was replaced meanwhile, which one got loaded is not known. */
    struct stat now;
    if (stat(path, &now) != 0 || !same_file(&now, &file.identity)) return DLC_OK;
    file.identity = now;
    return remember(ctx, &file, path);
}

dlc_status dlc_shared_object_open(dlc_ctx *ctx, const char *path, void **object) {
    if (!*path) return dlc_refuse(ctx, "LoadError", "the name is empty");
    if (strchr(path, '/')) return open_file(ctx, path, NULL, object);
    DLC_TRY(link_in(ctx, path, object));
    /* The file that the search found the first time may have been replaced since. */
    struct link_map *found = NULL;
    if (dlinfo(*object, RTLD_DI_LINKMAP, (void *)&found) != 0 || !strchr(found->l_name, '/') ||
        access(found->l_name, R_OK) != 0)
        return DLC_OK;
    return open_file(ctx, found->l_name, *object, object);
}

void *dlc_shared_object_if_loaded(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
}

const char *dlc_shared_object_path(void *object) {
    struct link_map *own = NULL;
    return dlinfo(object, RTLD_DI_LINKMAP, (void *)&own) == 0 ? own->l_name : "";
}

bool dlc_shared_object_has(void *object, const char *symbol) {
    return dlsym(object, symbol) != NULL;
}

bool dlc_shared_object_import(void *object, const char *symbol, void *pointer) {
    void *address = dlsym(object, symbol);
    memcpy(pointer, (const void *)&address, sizeof address);
    return address != NULL;
}

/* To say whose an address is, the dynamic linker searches every library of the process. This says
 * yes without that, where it can. */
static bool is_plainly_own(void *object, const void *address, bool as_code) {
    dlc_lock();
    const loaded_file *file = dlc_pointer_map_get(&by_object, object);
    dlc_unlock();
    struct link_map *own = NULL;
    if (!file || dlinfo(object, RTLD_DI_LINKMAP, (void *)&own) != 0) return false;
    range within = as_code ? file->layout.code : file->layout.image;
    return (uintptr_t)address - own->l_addr - within.begin < within.size;
}

const void *dlc_shared_object_own_data(void *object, const char *symbol) {
    void *address = dlsym(object, symbol);
    if (!address || is_plainly_own(object, address, false)) return address;
    struct link_map *own = NULL;
    Dl_info found;
    if (dlinfo(object, RTLD_DI_LINKMAP, (void *)&own) != 0 || !dladdr(address, &found)) return NULL;
    return strcmp(found.dli_fname, own->l_name) == 0 ? address : NULL;
}

/* A program that uses a library's variable has a copy of it, and the library then uses that too. */
void *dlc_shared_object_variable(void *object, const char *symbol) {
    void *address = dlsym(object, symbol);
    void *first = address ? dlsym(RTLD_DEFAULT, symbol) : NULL;
    Dl_info found;
    Dl_info program;
    bool is_copied = first && first != address && dladdr(first, &found) &&
                     dladdr((void *)getauxval(AT_PHDR), &program) &&
                     found.dli_fbase == program.dli_fbase;
    return is_copied ? first : address;
}

size_t dlc_shared_object_size(void *object, const char *symbol) {
#ifdef __GLIBC__
    void *address = dlsym(object, symbol);
    Dl_info found;
    const Elf64_Sym *entry = NULL;
    if (address && dladdr1(address, &found, (void **)&entry, RTLD_DL_SYMENT) && entry &&
        found.dli_saddr == address) {
        return entry->st_size;
    }
#else
    (void)object, (void)symbol;
#endif
    return 0;
}

static int holds_as_code(struct dl_phdr_info *image, size_t size, void *sought) {
    (void)size;
    for (int i = 0; i < image->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &image->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            (uintptr_t)sought - image->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            return 1;
        }
    }
    return 0;
}

/* dlsym on a library passes over a preloaded allocator, such as jemalloc, which that library's own
 * calls reach. Memory from one allocator would then go to the other's free. */
static bool is_libc_allocator(const char *symbol, const void *address) {
    static const char *const names[] = {
        "malloc", "calloc",        "realloc",           "reallocarray",
        "free",   "aligned_alloc", "posix_memalign",    "memalign",
        "valloc", "pvalloc",       "malloc_usable_size"};
    bool is_named = false;
    for (size_t i = 0; i < DLC_LENGTH(names); i++) is_named |= strcmp(symbol, names[i]) == 0;
    void *libc = is_named ? dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    bool is_libcs = libc && dlsym(libc, symbol) == address;
    if (libc) (void)dlclose(libc);
    return is_libcs;
}

void *dlc_shared_object_function(void *object, const char *symbol) {
    void *address = dlsym(object, symbol);
    if (address && is_libc_allocator(symbol, address)) return dlsym(RTLD_DEFAULT, symbol);
    if (!address || is_plainly_own(object, address, true)) return address;
    return dl_iterate_phdr(holds_as_code, address) ? address : NULL;
}
